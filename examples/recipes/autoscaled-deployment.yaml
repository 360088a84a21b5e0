# Keeps a Deployment as defined, but leaves its replica count to an autoscaler.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: autoscaled-deployment
spec:
  remediationAction: enforce
  namespaceSelector:
    matchLabels: {example.com/team: shop}
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: web
          annotations:
            policy.open-cluster-management.io/ignore-fields: spec.replicas
        spec:
          replicas: 2 # Used only when the Deployment is created.
          selector:
            matchLabels: {app: web}
          template:
            metadata:
              labels: {app: web}
            spec:
              containers:
                - name: web
                  image: registry.example.com/web:1.0
