# An overlay supplies the ConfigMap finetune-settings, whose settings.yaml is a config file of `depmask finetune`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
