# The policies are in the agent's namespace, and their objects are on another cluster. That cluster's kubeconfig is the
# key "kubeconfig" of the Secret config-policy-controller-managed-kubeconfig. Install deploy/crds first.
# EnforcementWindows and PolicyExemptions are on the other cluster too: that kubeconfig needs managed-cluster-rbac.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - rbac.yaml
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Namespace
      metadata: {name: open-cluster-management-policies}
  - target: {kind: ClusterRole, name: config-policy-controller}
    patch: |
      - op: replace
        path: /rules
        value:
          - apiGroups: [apiextensions.k8s.io]
            resources: [customresourcedefinitions]
            resourceNames:
              - configurationpolicies.policy.open-cluster-management.io
              - operatorpolicies.policy.open-cluster-management.io
            verbs: [get, list, watch]
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/env/0/name, value: WATCH_NAMESPACE}
      - op: replace
        path: /spec/template/spec/containers/0/env/0
        value: {name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --target-kubeconfig-path=/var/run/managed-kubeconfig/kubeconfig
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: managed-kubeconfig, mountPath: /var/run/managed-kubeconfig, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: managed-kubeconfig, secret: {secretName: config-policy-controller-managed-kubeconfig}}
