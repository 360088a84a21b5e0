# Apply on the hub, in each cluster's namespace: kubectl apply -n CLUSTER -f hub-role.yaml
# These are all the permissions that policy-agent sync needs on the hub.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: policy-agent-sync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: policy-agent-sync
rules:
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies]
    verbs: [get, list, watch]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [policy-encryption-key]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: policy-agent-sync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: policy-agent-sync}
subjects:
  - {kind: ServiceAccount, name: policy-agent-sync}
