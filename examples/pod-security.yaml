# Enforces the "restricted" Pod Security Standard in tenant namespaces.
# With an objectSelector and no name, the policy changes the objects that exist and creates none.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: pod-security
spec:
  remediationAction: enforce
  severity: high
  object-templates:
    - complianceType: musthave
      objectSelector:
        matchExpressions:
          - {key: tenant, operator: Exists}
      objectDefinition:
        apiVersion: v1
        kind: Namespace
        metadata:
          labels:
            pod-security.kubernetes.io/enforce: restricted
