# The Policy that the fleet demo rolls out. The hub fills in each cluster's name.
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata: {name: logging}
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata: {name: logging}
        spec:
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: ConfigMap
                metadata: {name: logging, namespace: default}
                data: {index: "logs-{{hub .ManagedClusterName hub}}"}
