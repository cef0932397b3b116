# Eight workers, each with a GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/flink]
components: [../site]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: flink-taskmanager}
      spec:
        replicas: 8
        template:
          spec:
            containers:
              - name: worker-pool
                resources: {limits: {nvidia.com/gpu: 1}}
