# Copies the ConfigMap platform/proxy into each tenant's namespace, and updates the copies when it changes.
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: proxy-settings
spec:
  remediationAction: enforce
  severity: low
  pruneObjectBehavior: DeleteIfCreated
  namespaceSelector:
    matchExpressions:
      - {key: tenant, operator: Exists}
  object-templates:
    - complianceType: mustonlyhave
      objectDefinition:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: proxy
        data:
          HTTPS_PROXY: '{{ fromConfigMap "platform" "proxy" "url" }}'
          NO_PROXY: '.{{ .ObjectNamespace }}.svc,.cluster.local'
