apiVersion: v1
kind: Service
metadata:
  name: flink-jobmanager
spec:
  selector: {app.kubernetes.io/name: flink-jobmanager}
  ports:
    - {name: rpc, port: 6123}
    - {name: blob, port: 6124}
    - {name: rest, port: 8081}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-jobmanager
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: flink-jobmanager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flink-jobmanager}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 9999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: jobmanager
          image: flink:1.20.3-java17
          command: [/opt/flink/bin/jobmanager.sh, start-foreground]
          env:
            - {name: FLINK_CONF_DIR, value: /config}
          readinessProbe:
            httpGet: {path: /config, port: 8081}
          resources:
            requests: {cpu: 500m}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: flink-config}}
        - {name: tmp, emptyDir: {}}
