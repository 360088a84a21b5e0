# policy-agent hub. Apply ../crds first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - admission.yaml
  - deployment.yaml
images:
  - name: policy-agent
    # A placeholder, which is the default of `make image`. Set it to an image that your nodes can pull.
    newName: localhost/policy-agent
    newTag: dev
