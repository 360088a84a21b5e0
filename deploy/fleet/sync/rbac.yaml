apiVersion: v1
kind: ServiceAccount
metadata:
  name: policy-agent-sync
  namespace: open-cluster-management-agent-addon
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-agent-sync
rules:
  # sync reads CRDs to find the allowed template kinds and their schema defaults.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # The remaining rules are not needed with --disable-gatekeeper-sync.
  - apiGroups: [templates.gatekeeper.sh]
    resources: [constrainttemplates]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*"]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [gatekeeper-validating-webhook-configuration]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-agent-sync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-agent-sync}
subjects:
  - {kind: ServiceAccount, name: policy-agent-sync, namespace: open-cluster-management-agent-addon}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: policy-agent-sync
  namespace: open-cluster-management-policies
rules:
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies, configurationpolicies, operatorpolicies, certificatepolicies]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies/status, configurationpolicies/status, operatorpolicies/status, certificatepolicies/status]
    verbs: [patch]
  # For owner references with blockOwnerDeletion.
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, list, watch, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [policy-encryption-key]
    verbs: [get, list, watch, update, delete]
  # RBAC cannot limit a create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: policy-agent-sync
  namespace: open-cluster-management-policies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: policy-agent-sync}
subjects:
  - {kind: ServiceAccount, name: policy-agent-sync, namespace: open-cluster-management-agent-addon}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: policy-agent-sync-leases
  namespace: open-cluster-management-agent-addon
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [governance-policy-framework-addon.open-cluster-management.io, governance-policy-framework]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # Leader election records an Event when the leader changes.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: policy-agent-sync-leases
  namespace: open-cluster-management-agent-addon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: policy-agent-sync-leases}
subjects:
  - {kind: ServiceAccount, name: policy-agent-sync, namespace: open-cluster-management-agent-addon}
