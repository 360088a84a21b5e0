# Keeps a read-only role exactly as defined. Deleting the policy deletes the role, if the policy created it.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: auditor-role
spec:
  remediationAction: enforce
  severity: medium
  pruneObjectBehavior: DeleteIfCreated
  object-templates:
    - complianceType: mustonlyhave
      objectDefinition:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata:
          name: auditor
        rules:
          - apiGroups: [""]
            resources: [namespaces, pods, services]
            verbs: [get, list]
