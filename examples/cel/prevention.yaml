# Creates a quota in each team's namespace, and makes the API server reject requests to change or delete it.
# The agent must run with --enable-prevention.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: fixed-quota
spec:
  remediationAction: enforce
  prevent: Deny
  namespaceSelector:
    include: ["team-*"]
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: compute
        spec:
          hard:
            limits.cpu: 8000m
