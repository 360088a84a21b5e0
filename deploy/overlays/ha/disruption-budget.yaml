apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: config-policy-controller
  namespace: open-cluster-management-agent-addon
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      name: config-policy-controller
