apiVersion: v1
kind: ServiceAccount
metadata:
  name: config-policy-controller
  namespace: open-cluster-management-agent-addon
---
# A policy can refer to any object. Overlays that need fewer permissions replace these rules, so that applying one
# over the base revokes the rest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: config-policy-controller
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: config-policy-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: config-policy-controller}
subjects:
  - {kind: ServiceAccount, name: config-policy-controller, namespace: open-cluster-management-agent-addon}
---
# Permissions to authenticate and authorize requests for /metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: config-policy-controller-auth
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: config-policy-controller-auth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: config-policy-controller-auth}
subjects:
  - {kind: ServiceAccount, name: config-policy-controller, namespace: open-cluster-management-agent-addon}
---
# Bind this role to the service account that scrapes /metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: config-policy-controller-metrics-reader
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: config-policy-controller-leader
  namespace: open-cluster-management-agent-addon
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [config-policy-controller.open-cluster-management.io]
    verbs: [get, update]
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: config-policy-controller-leader
  namespace: open-cluster-management-agent-addon
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: config-policy-controller-leader}
subjects:
  - {kind: ServiceAccount, name: config-policy-controller, namespace: open-cluster-management-agent-addon}
