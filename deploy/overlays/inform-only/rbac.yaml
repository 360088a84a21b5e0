# Permissions to watch the policies and to write their status and Events.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: config-policy-controller-reporter
  namespace: open-cluster-management-policies
rules:
  # The agent uses patch to add and remove its finalizer.
  - apiGroups: [policy.open-cluster-management.io]
    resources: [configurationpolicies, operatorpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [configurationpolicies/status, operatorpolicies/status]
    verbs: [patch, update]
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: config-policy-controller-reporter
  namespace: open-cluster-management-policies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: config-policy-controller-reporter}
subjects:
  - {kind: ServiceAccount, name: config-policy-controller, namespace: open-cluster-management-agent-addon}
