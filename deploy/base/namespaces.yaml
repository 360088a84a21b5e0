apiVersion: v1
kind: Namespace
metadata:
  name: open-cluster-management-agent-addon
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Anyone who can write a policy in this namespace has the agent's permissions.
apiVersion: v1
kind: Namespace
metadata:
  name: open-cluster-management-policies
