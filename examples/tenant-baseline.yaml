# Gives every namespace that has a "tenant" label a quota and a NetworkPolicy that denies ingress.
# A new tenant gets both as soon as its namespace is labeled.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: tenant-baseline
spec:
  remediationAction: enforce
  severity: high
  namespaceSelector:
    exclude: ["kube-*"]
    matchExpressions:
      - {key: tenant, operator: Exists}
  object-templates:
    # musthave: additional limits that a tenant sets are kept.
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: tenant
        spec:
          hard:
            pods: "50"
            requests.memory: 64Gi
    # mustonlyhave: additional rules are removed.
    - complianceType: mustonlyhave
      objectDefinition:
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata:
          name: deny-ingress
        spec:
          podSelector: {}
          policyTypes: [Ingress]
