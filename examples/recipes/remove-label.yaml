# Removes one label from every Namespace that has it. It creates and deletes no Namespace.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: remove-label
spec:
  remediationAction: enforce
  object-templates:
    - complianceType: musthave
      objectSelector:
        matchExpressions:
          - {key: example.com/legacy, operator: Exists}
      objectDefinition:
        apiVersion: v1
        kind: Namespace
        metadata:
          annotations:
            policy.open-cluster-management.io/remove-fields: metadata.labels["example.com/legacy"]
