# Gives each team's namespace a quota. exemption.yaml and nightly-window.yaml select this policy.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: team-quota
spec:
  remediationAction: enforce
  pruneObjectBehavior: DeleteIfCreated
  namespaceSelector:
    matchExpressions:
      - {key: example.com/team, operator: Exists}
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: team
        spec:
          hard:
            pods: "50"
