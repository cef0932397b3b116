# Names the pods pretrain-0.pretrain, pretrain-1.pretrain and so on.
apiVersion: v1
kind: Service
metadata:
  name: pretrain
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: pretrain}
---
# torch.distributed trusts whoever connects.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pretrain
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: pretrain}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: pretrain}
