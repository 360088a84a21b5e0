# Enforces the policy on every production cluster.
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: log-level-everywhere
placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: production}
subjects:
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: log-level}
bindingOverrides: {remediationAction: enforce}
subFilter: restricted
