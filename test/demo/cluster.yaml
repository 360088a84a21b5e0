# The initial objects for the policies in examples/: two tenants, one of them with a NodePort Service.
apiVersion: v1
kind: Namespace
metadata: {name: platform}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: proxy, namespace: platform}
data: {url: "http://proxy.example.com:3128"}
---
apiVersion: v1
kind: Namespace
metadata: {name: payments, labels: {tenant: payments}}
---
apiVersion: v1
kind: Namespace
metadata: {name: search, labels: {tenant: search}}
---
apiVersion: v1
kind: Service
metadata: {name: debug, namespace: search}
spec:
  type: NodePort
  ports: [{port: 8080}]
