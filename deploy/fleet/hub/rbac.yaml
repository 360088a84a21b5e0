apiVersion: v1
kind: ServiceAccount
metadata:
  name: policy-agent-hub
  namespace: open-cluster-management
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-agent-hub
rules:
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policysets, placementbindings]
    verbs: [get, list, watch]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies/status, policysets/status, placementbindings/status]
    verbs: [patch]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters, placements, placementdecisions]
    verbs: [get, list, watch]
  - apiGroups: [apps.open-cluster-management.io]
    resources: [placementrules]
    verbs: [get, list, watch]
  # The hub reads the installed CRDs to find which status fields they define.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - policies.policy.open-cluster-management.io
      - policysets.policy.open-cluster-management.io
      - placementbindings.policy.open-cluster-management.io
      - managedclusters.cluster.open-cluster-management.io
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [policy-encryption-key]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-agent-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-agent-hub}
subjects:
  - {kind: ServiceAccount, name: policy-agent-hub, namespace: open-cluster-management}
---
# Only hub templates need these permissions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-agent-hub-templates
rules:
  # A template can look up any kind in its policy's namespace. You can restrict this rule to serviceaccounts
  # and the kinds that your templates read.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
  # For hubTemplateOptions.serviceAccountName.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  # For the encryption keys. RBAC cannot limit a create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-agent-hub-templates
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-agent-hub-templates}
subjects:
  - {kind: ServiceAccount, name: policy-agent-hub, namespace: open-cluster-management}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: policy-agent-hub-leader
  namespace: open-cluster-management
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [policy-propagator.open-cluster-management.io]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: policy-agent-hub-leader
  namespace: open-cluster-management
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: policy-agent-hub-leader}
subjects:
  - {kind: ServiceAccount, name: policy-agent-hub, namespace: open-cluster-management}
