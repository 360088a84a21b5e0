# Reports each Deployment in a team's namespace that is too large, or that lacks an owner in production.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: modest-deployments
spec:
  remediationAction: inform
  namespaceSelector:
    include: ["team-*"]
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: apps/v1
        kind: Deployment
      validations:
        - expression: object.spec.replicas <= 5
          message: at most 5 replicas
          messageExpression: "string(object.spec.replicas) + ' replicas, but at most 5 are allowed'"
        - expression: >-
            dyn(namespaceObject).metadata.?labels.?stage.orValue('') != 'production' ||
            object.metadata.?labels.?owner.hasValue()
          message: production needs an owner label
