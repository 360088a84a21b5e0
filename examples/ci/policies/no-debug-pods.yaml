# Reports debug Pods that have not been deleted.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: no-debug-pods
spec:
  remediationAction: inform
  namespaceSelector:
    include: ["*"]
  object-templates:
    - complianceType: mustnothave
      objectSelector:
        matchLabels: {purpose: debug}
      objectDefinition:
        apiVersion: v1
        kind: Pod
