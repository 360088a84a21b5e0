# The objects of the cluster prod-1. The output of `kubectl get -o yaml` can be used unchanged.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: logging
  namespace: platform
data:
  level: debug
