# Sets each cluster's log level to its value in a ConfigMap on the hub.
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: logging
  namespace: policies
spec:
  disabled: false
  remediationAction: enforce
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: log-level
        spec:
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  name: logging
                  namespace: platform
                data:
                  level: '{{hub fromConfigMap "" "log-levels" .ManagedClusterName hub}}'
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: logging
  namespace: policies
placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: all}
subjects:
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: logging}
