apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings-configmap.yaml
  - data-persistentvolumeclaim.yaml
  - scorer-deployment.yaml
  - scorer-poddisruptionbudget.yaml
  - watcher-deployment.yaml
  - learning-deployment.yaml
images:
  - name: rulecast
    newName: rulecast # Where you pushed the image.
    newTag: 0.2.0
