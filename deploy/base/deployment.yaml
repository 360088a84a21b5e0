apiVersion: apps/v1
kind: Deployment
metadata:
  name: config-policy-controller
  namespace: open-cluster-management-agent-addon
  labels:
    app: config-policy-controller
spec:
  replicas: 1
  # Leader election is disabled, so the old Pod must terminate before the new one starts.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      name: config-policy-controller
  template:
    metadata:
      labels:
        app: config-policy-controller
        name: config-policy-controller
    spec:
      serviceAccountName: config-policy-controller
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: config-policy-controller
          image: policy-agent
          imagePullPolicy: IfNotPresent
          command: [config-policy-controller, controller]
          args:
            - --leader-elect=false
            - --enable-operator-policy=true
            - --secure-metrics=true
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
          env:
            - {name: WATCH_NAMESPACE, value: open-cluster-management-policies}
            - {name: OPERATOR_NAME, value: config-policy-controller}
          ports:
            - {name: metrics, containerPort: 8443}
            - {name: probes, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          # docs/performance.md has the peak memory for 500 policies over 2,000 objects. The limit allows for templates,
          # each of which can retain 128 MiB. There is no CPU limit, because throttling would only delay repairs.
          resources:
            requests: {cpu: 25m, memory: 96Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: metrics-cert, mountPath: /var/run/metrics-cert, readOnly: true}
      volumes:
        # Without this Secret the certificate is self-signed.
        - name: metrics-cert
          secret: {secretName: config-policy-controller-metrics, optional: true}
