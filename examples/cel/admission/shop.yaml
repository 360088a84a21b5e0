# A Deployment that violates the validation rules of the examples in examples/cel.
apiVersion: v1
kind: Namespace
metadata:
  name: team-shop
  labels: {stage: production}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: team-shop
spec:
  replicas: 8
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:latest
