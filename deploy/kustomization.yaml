# kubectl apply -k deploy
# The image is set in base/kustomization.yaml. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/policy.open-cluster-management.io_configurationpolicies.yaml
  - crds/policy.open-cluster-management.io_operatorpolicies.yaml
  - crds/policy.open-cluster-management.io_enforcementwindows.yaml
  - crds/policy.open-cluster-management.io_policyexemptions.yaml
  - base
