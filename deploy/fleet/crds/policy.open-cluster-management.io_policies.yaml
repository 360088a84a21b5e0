---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policies.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: Policy
    listKind: PolicyList
    plural: policies
    shortNames:
    - plc
    singular: policy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.remediationAction
      name: Remediation action
      type: string
    - jsonPath: .status.compliant
      name: Compliance state
      type: string
    - jsonPath: .status.summary.compliant
      name: Compliant
      type: integer
    - jsonPath: .status.summary.noncompliant
      name: Noncompliant
      type: integer
    - jsonPath: .status.summary.enforcing
      name: Enforcing
      type: integer
    - jsonPath: .status.summary.clusters
      name: Clusters
      type: integer
    - jsonPath: .status.error
      name: Error
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          Policy distributes policy templates from a hub to its managed clusters. A user creates the root policy, and
          the hub creates a replica of it in the namespace of each cluster that it is bound to.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: PolicySpec specifies the templates to distribute.
            properties:
              copyPolicyMetadata:
                description: |-
                  CopyPolicyMetadata, when false, copies to replicas only the labels and annotations that start with
                  policy.open-cluster-management.io/. The default is true.
                type: boolean
              dependencies:
                description: Dependencies must all be satisfied before any template
                  is applied.
                items:
                  description: Dependency is an object on the managed cluster, and
                    the state that it must be in.
                  properties:
                    apiVersion:
                      description: APIVersion is the API version of the object.
                      type: string
                    compliance:
                      description: Compliance is the state to wait for.
                      enum:
                      - Compliant
                      - Pending
                      - NonCompliant
                      type: string
                    kind:
                      description: Kind is the kind of the object.
                      type: string
                    name:
                      description: Name is the name of the object.
                      type: string
                    namespace:
                      description: Namespace, for a Policy or PolicySet, is its namespace
                        on the hub and defaults to this policy's.
                      type: string
                  required:
                  - compliance
                  - name
                  type: object
                type: array
              disabled:
                description: Disabled removes the policy from every cluster.
                type: boolean
              hubTemplateOptions:
                description: HubTemplateOptions adjusts how hub templates are resolved.
                properties:
                  serviceAccountName:
                    description: |-
                      ServiceAccountName is the service account, in the policy's namespace, that lookups use. If it is unset,
                      lookups can read only that namespace and the target cluster's ManagedCluster.
                    type: string
                type: object
              policy-templates:
                description: PolicyTemplates are the objects to create on each cluster,
                  such as ConfigurationPolicies.
                items:
                  description: PolicyTemplate is one object to create on each cluster.
                  properties:
                    extraDependencies:
                      description: ExtraDependencies must be satisfied, in addition
                        to the policy's dependencies, before this template is applied.
                      items:
                        description: Dependency is an object on the managed cluster,
                          and the state that it must be in.
                        properties:
                          apiVersion:
                            description: APIVersion is the API version of the object.
                            type: string
                          compliance:
                            description: Compliance is the state to wait for.
                            enum:
                            - Compliant
                            - Pending
                            - NonCompliant
                            type: string
                          kind:
                            description: Kind is the kind of the object.
                            type: string
                          name:
                            description: Name is the name of the object.
                            type: string
                          namespace:
                            description: Namespace, for a Policy or PolicySet, is
                              its namespace on the hub and defaults to this policy's.
                            type: string
                        required:
                        - compliance
                        - name
                        type: object
                      type: array
                    ignorePending:
                      description: IgnorePending counts the template as Compliant
                        while it waits for its dependencies.
                      type: boolean
                    objectDefinition:
                      description: ObjectDefinition is the object.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - objectDefinition
                  type: object
                type: array
              remediationAction:
                description: RemediationAction, if set, overrides the remediationAction
                  of each template.
                enum:
                - Inform
                - inform
                - Enforce
                - enforce
                type: string
            required:
            - disabled
            - policy-templates
            type: object
          status:
            description: PolicyStatus is the status of a root policy or a replica.
              A replica sets details, and a root sets the other lists.
            properties:
              compliant:
                description: Compliant is the worst state of the clusters, or of the
                  templates.
                enum:
                - Compliant
                - Pending
                - NonCompliant
                type: string
              details:
                description: Details has an entry for each template of a replica.
                items:
                  description: TemplateDetails is the state of one template on one
                    cluster.
                  properties:
                    compliant:
                      description: Compliant is the state in the newest message.
                      enum:
                      - Compliant
                      - Pending
                      - NonCompliant
                      type: string
                    history:
                      description: History holds the latest messages, newest first.
                      items:
                        description: HistoryEntry is one compliance message.
                        properties:
                          eventName:
                            description: EventName is the name of the Event that contained
                              the message.
                            type: string
                          lastTimestamp:
                            description: LastTimestamp is the time at which the message
                              was reported.
                            format: date-time
                            nullable: true
                            type: string
                          message:
                            description: Message is the compliance message, which
                              starts with the compliance state.
                            type: string
                        type: object
                      type: array
                    templateMeta:
                      description: TemplateMeta names the template.
                      properties:
                        name:
                          description: Name is the name of the template's object.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              error:
                description: Error is the reason that a root cannot be propagated.
                type: string
              placement:
                description: Placement lists the bindings of a root.
                items:
                  description: Placement is one binding of a root, either direct or
                    through a PolicySet.
                  properties:
                    exclusions:
                      description: Exclusions are the clusters that the set excludes
                        for the policy.
                      items:
                        description: ExcludedCluster is a cluster that a PolicySet
                          excludes.
                        properties:
                          clusterName:
                            description: ClusterName names the cluster.
                            type: string
                        required:
                        - clusterName
                        type: object
                      type: array
                    placement:
                      description: Placement names the binding's Placement, if that
                        exists.
                      type: string
                    placementBinding:
                      description: PlacementBinding names the binding.
                      type: string
                    placementRule:
                      description: PlacementRule names the binding's PlacementRule,
                        if that exists.
                      type: string
                    policySet:
                      description: PolicySet names the set through which the binding
                        applies to the policy.
                      type: string
                  type: object
                type: array
              status:
                description: Status lists the clusters that should have a replica
                  of a root.
                items:
                  description: ClusterStatus is the state of a root on one cluster.
                  properties:
                    clustername:
                      description: ClusterName names the cluster.
                      type: string
                    clusternamespace:
                      description: ClusterNamespace is the namespace of the replica.
                      type: string
                    compliant:
                      description: Compliant is the replica's state.
                      enum:
                      - Compliant
                      - Pending
                      - NonCompliant
                      type: string
                    remainingBindings:
                      description: RemainingBindings lists the other bindings that
                        select a cluster that a PolicySet excludes.
                      items:
                        description: RemainingBinding is a binding that selects a
                          cluster despite a PolicySet's exclusion.
                        properties:
                          placementBinding:
                            description: PlacementBinding names the binding.
                            type: string
                        required:
                        - placementBinding
                        type: object
                      type: array
                  type: object
                type: array
              summary:
                description: Summary counts a root's clusters.
                properties:
                  clusters:
                    description: Clusters is the number of clusters that should have
                      a replica.
                    format: int32
                    type: integer
                  compliant:
                    description: Compliant is the number of clusters that report Compliant.
                    format: int32
                    type: integer
                  enforcing:
                    description: Enforcing is the number of clusters whose replica
                      has remediationAction enforce.
                    format: int32
                    type: integer
                  noncompliant:
                    description: NonCompliant is the number of clusters that report
                      NonCompliant.
                    format: int32
                    type: integer
                required:
                - clusters
                - compliant
                - enforcing
                - noncompliant
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
