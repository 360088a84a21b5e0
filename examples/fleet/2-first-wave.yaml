# Enforces the policy on the clusters of the first wave. subFilter restricts the binding to clusters
# that another binding already selects.
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: first-wave
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels: {wave: "1"}
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: log-level-first-wave
placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: first-wave}
subjects:
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: log-level}
bindingOverrides: {remediationAction: enforce}
subFilter: restricted
