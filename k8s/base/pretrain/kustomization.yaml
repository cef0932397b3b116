# An overlay supplies the ConfigMap pretrain-settings, whose settings.yaml is a config file of `depmask pretrain`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml, network.yaml]
