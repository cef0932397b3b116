# Four nodes of four GPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/pretrain]
components: [../site]
configMapGenerator:
  - {name: pretrain-settings, files: [settings.yaml]}
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata: {name: pretrain}
      spec:
        completions: 4
        parallelism: 4
        template:
          spec:
            containers:
              - name: pretrain
                env: [{name: NODES, value: "4"}]
                resources:
                  requests: {cpu: "20"}
                  limits: {memory: 96Gi, nvidia.com/gpu: 4}
