# A new pod goes on from the checkpoint in the output.
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
spec:
  # A failure is a mistake that would only be repeated; an eviction is not.
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: finetune}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: finetune
          image: depmask-train
          command: [python, finetune/run.py]
          args: [--config=/config/settings.yaml]
          envFrom:
            - secretRef: {name: depmask-storage, optional: true}
          resources:
            requests: {cpu: "2"}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: finetune-settings}}
        - {name: tmp, emptyDir: {}}
