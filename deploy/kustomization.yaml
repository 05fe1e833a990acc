apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [toolcrib.yaml]
labels:
  - pairs: { app.kubernetes.io/name: toolcrib }
    includeSelectors: true
images:
  - { name: toolcrib, newName: registry.example.com/toolcrib, newTag: 0.1.0 }
# Its name changes with its files, so a new pin rolls the pods, and each new pod fetches it.
configMapGenerator:
  - name: toolcrib
    files: [toolcrib.toml, toolcrib.lock]
