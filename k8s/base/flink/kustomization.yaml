# A Flink session cluster, with a Beam worker pool beside each task manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [jobmanager.yaml, taskmanager.yaml, network-policy.yaml]
configMapGenerator:
  - name: flink-config
    files: [config.yaml, log4j-console.properties]
