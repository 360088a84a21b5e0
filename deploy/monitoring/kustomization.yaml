# kubectl apply -k deploy/monitoring
# It needs the Prometheus Operator's CRDs. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: open-cluster-management-agent-addon
resources:
  - scrape.yaml
  - rules.yaml
configMapGenerator:
  - name: config-policy-controller-dashboard
    files: [policy-agent.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
