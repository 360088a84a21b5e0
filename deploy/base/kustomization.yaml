# Everything except the CRDs. The overlays use this base, because kustomize cannot use a parent directory as one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rbac.yaml
  - deployment.yaml
images:
  - name: policy-agent
    # A placeholder, which is the default of `make image`. Set it to an image that your nodes can pull.
    newName: localhost/policy-agent
    newTag: dev
