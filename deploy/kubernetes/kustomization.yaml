# Create the secrets trustream-kafka and trustream-http, edit trustream.toml, and: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - state.yaml
  - learner.yaml
  - refresher.yaml
  - server.yaml
  - metrics.yaml

patches:
  - path: pod.yaml
    target: {kind: Deployment}

labels:
  - pairs: {app.kubernetes.io/name: trustream}
    includeSelectors: true

# Its name carries a hash, so a change of settings restarts the pods.
configMapGenerator:
  - name: trustream
    files: [trustream.toml]

images:
  - name: trustream
    newName: trustream # where you pushed the image of deploy/Dockerfile
    newTag: 0.1.0
