apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/finetune]
components: [../site]
configMapGenerator:
  - {name: finetune-settings, files: [settings.yaml]}
