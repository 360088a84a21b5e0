# Audits existing Deployments against the admission policy in admission/policy.yaml.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: trusted-images
spec:
  remediationAction: inform
  namespaceSelector:
    include: ["team-*"]
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: apps/v1
        kind: Deployment
      validations:
        - binding: trusted-images
