apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/parse]
components: [../site]
configMapGenerator:
  - {name: parse-settings, files: [settings.yaml]}
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata: {name: parse}
      spec:
        template:
          spec:
            containers:
              - name: parse
                env: [{name: SLOTS, value: "8"}]
