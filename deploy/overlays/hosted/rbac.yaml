apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: config-policy-controller
  namespace: open-cluster-management-agent-addon
rules:
  - apiGroups: [policy.open-cluster-management.io]
    resources: [configurationpolicies, operatorpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [configurationpolicies/status, operatorpolicies/status]
    verbs: [patch, update]
  # The agent reads the uninstalling annotation from its own Deployment.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [config-policy-controller], verbs: [get, list, watch]}
  # The encryption key, the record of tainted objects, and the inventories of the policies that prune.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [ocm-tls-profile], verbs: [get, list, watch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: config-policy-controller
  namespace: open-cluster-management-agent-addon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: config-policy-controller}
subjects:
  - {kind: ServiceAccount, name: config-policy-controller, namespace: open-cluster-management-agent-addon}
