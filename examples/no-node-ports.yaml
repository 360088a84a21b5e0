# Reports Services that open a port on every node. It changes nothing.
# A definition without a name is tested against every object of its kind.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: no-node-ports
spec:
  remediationAction: inform
  severity: medium
  namespaceSelector:
    include: ["*"]
    exclude: ["kube-*"]
  object-templates:
    - complianceType: mustnothave
      objectDefinition:
        apiVersion: v1
        kind: Service
        spec:
          type: NodePort
