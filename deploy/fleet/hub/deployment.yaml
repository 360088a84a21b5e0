apiVersion: apps/v1
kind: Deployment
metadata:
  name: policy-agent-hub
  # The namespace of the Lease of Open Cluster Management's propagator, so that only one of the two is the leader.
  namespace: open-cluster-management
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: policy-agent-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: policy-agent-hub}
    spec:
      serviceAccountName: policy-agent-hub
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: policy-agent
          imagePullPolicy: IfNotPresent
          command: [policy-agent, hub]
          ports:
            - {name: metrics, containerPort: 8383}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
          # Memory usage is proportional to the total size of the replicas.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
