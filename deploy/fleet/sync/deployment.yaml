apiVersion: apps/v1
kind: Deployment
metadata:
  name: policy-agent-sync
  # The namespace of the Lease of Open Cluster Management's add-on, so that only one of the two is the leader.
  namespace: open-cluster-management-agent-addon
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: policy-agent-sync}
  template:
    metadata:
      labels: {app.kubernetes.io/name: policy-agent-sync}
    spec:
      serviceAccountName: policy-agent-sync
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sync
          image: policy-agent
          imagePullPolicy: IfNotPresent
          command: [policy-agent, sync]
          args:
            - --cluster-namespace=open-cluster-management-policies
            - --cluster-namespace-on-hub=$(CLUSTER_NAME)
            - --hub-cluster-configfile=/var/run/hub/kubeconfig
          env:
            - name: CLUSTER_NAME
              valueFrom:
                secretKeyRef: {name: policy-agent-hub, key: cluster-name}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: hub, mountPath: /var/run/hub, readOnly: true}
      volumes:
        - name: hub
          secret: {secretName: policy-agent-hub}
