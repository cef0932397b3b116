# What all four overlays share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: depmask
images:
  - {name: depmask-worker, newName: registry.example.com/depmask-worker, newTag: v1}
  - {name: depmask-train, newName: registry.example.com/depmask-train, newTag: v1}
