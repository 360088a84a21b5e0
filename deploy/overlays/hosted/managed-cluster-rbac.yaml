# This file is not part of the overlay. Unless the user of the managed cluster's kubeconfig is a cluster administrator, apply
# it to the managed cluster and bind it to that user. The agent writes nothing while it cannot read these kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: config-policy-controller-enforcement-controls
rules:
  - apiGroups: [policy.open-cluster-management.io]
    resources: [enforcementwindows, policyexemptions]
    verbs: [get, list, watch]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [enforcementwindows/status, policyexemptions/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - enforcementwindows.policy.open-cluster-management.io
      - policyexemptions.policy.open-cluster-management.io
    verbs: [get, list, watch]
