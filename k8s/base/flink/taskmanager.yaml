apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-taskmanager
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: flink-taskmanager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flink-taskmanager}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: taskmanager
          image: flink:1.20.3-java17
          command: [/opt/flink/bin/taskmanager.sh, start-foreground, "-Dtaskmanager.host=$(POD_IP)"]
          env:
            - {name: FLINK_CONF_DIR, value: /config}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            requests: {cpu: 250m}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsUser: 9999
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: flink-tmp, mountPath: /tmp}
        - name: worker-pool
          image: depmask-worker
          # Listens on port 50000, and starts a Python worker when the task manager asks.
          args: [--worker_pool]
          envFrom:
            - secretRef: {name: depmask-storage, optional: true}
          resources:
            requests: {cpu: "1"}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: worker-tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: flink-config}}
        - {name: flink-tmp, emptyDir: {}}
        - {name: worker-tmp, emptyDir: {}}
