# Grants the agent read-only access to the objects that it checks. Install deploy/crds first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - rbac.yaml
patches:
  - target: {kind: ClusterRole, name: config-policy-controller}
    patch: |
      - op: replace
        path: /rules
        value:
          # Core resources are listed individually: get on "*" includes nodes/proxy and pods/exec, which run commands.
          - apiGroups: [""]
            resources: [configmaps, endpoints, events, limitranges, namespaces, nodes, persistentvolumeclaims,
              persistentvolumes, pods, podtemplates, replicationcontrollers, resourcequotas, serviceaccounts, services]
            verbs: [get, list, watch]
          # Remove this rule if no policy checks or looks up a Secret, and none is encrypted.
          - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
          - {apiGroups: [policy.open-cluster-management.io], resources: [enforcementwindows, policyexemptions], verbs: [get, list, watch]}
          - {apiGroups: [policy.open-cluster-management.io], resources: [enforcementwindows/status, policyexemptions/status], verbs: [patch]}
          # Add the groups of the custom resources that your policies check.
          - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io, apiregistration.k8s.io, apps, autoscaling,
              batch, certificates.k8s.io, coordination.k8s.io, discovery.k8s.io, flowcontrol.apiserver.k8s.io,
              networking.k8s.io, node.k8s.io, policy, rbac.authorization.k8s.io, resource.k8s.io, scheduling.k8s.io,
              storage.k8s.io, cluster.open-cluster-management.io, operators.coreos.com, packages.operators.coreos.com]
            resources: ["*"]
            verbs: [get, list, watch]
