# The Service's name becomes the "job" label, which the alerts and the dashboard select.
apiVersion: v1
kind: Service
metadata:
  name: config-policy-controller-metrics
  labels:
    app: config-policy-controller
spec:
  selector:
    name: config-policy-controller
  ports:
    - {name: https, port: 8443, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: config-policy-controller-metrics
spec:
  selector:
    matchLabels:
      app: config-policy-controller
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      authorization:
        credentials: {name: config-policy-controller-metrics-reader, key: token}
      # The default certificate is self-signed and not verified, so the token above is authorized only for /metrics.
      tlsConfig:
        insecureSkipVerify: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: config-policy-controller-metrics-reader
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: config-policy-controller-metrics-reader
  annotations:
    kubernetes.io/service-account.name: config-policy-controller-metrics-reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: config-policy-controller-metrics-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: config-policy-controller-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: config-policy-controller-metrics-reader, namespace: open-cluster-management-agent-addon}
