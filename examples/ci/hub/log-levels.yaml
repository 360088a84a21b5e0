# The ConfigMap that the hub template in policies/log-level.yaml reads.
apiVersion: v1
kind: ConfigMap
metadata:
  name: log-levels
  namespace: policies
data:
  prod-1: warn
  dev-1: debug
