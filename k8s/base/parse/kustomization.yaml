# An overlay supplies the ConfigMap parse-settings, whose settings.yaml is a config file of `depmask parse`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
