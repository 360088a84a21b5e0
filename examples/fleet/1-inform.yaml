# Reports, on every production cluster, whether the log level is set. Changes nothing.
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: log-level
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: log-level
        spec:
          severity: low
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: ConfigMap
                metadata: {name: logging, namespace: default}
                data:
                  level: warning
                  cluster: '{{hub .ManagedClusterName hub}}'
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: production
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels: {environment: production}
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: log-level
placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: production}
subjects:
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: log-level}
