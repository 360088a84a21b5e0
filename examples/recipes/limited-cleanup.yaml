# Deletes the ConfigMaps that are labeled as obsolete. Deleting more than two at once requires approval.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: limited-cleanup
  annotations:
    policy.open-cluster-management.io/max-deletions: "2"
spec:
  remediationAction: enforce
  namespaceSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
  object-templates:
    - complianceType: mustnothave
      objectSelector:
        matchLabels: {example.com/obsolete: "true"}
      objectDefinition:
        apiVersion: v1
        kind: ConfigMap
