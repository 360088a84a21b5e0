---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policysets.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: PolicySet
    listKind: PolicySetList
    plural: policysets
    shortNames:
    - plcset
    singular: policyset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.compliant
      name: Compliance state
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: PolicySet groups Policies of its namespace, so that they can
          be bound together.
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
            description: PolicySetSpec lists the members.
            properties:
              description:
                description: Description is free-form text, which the hub does not
                  interpret.
                type: string
              exclusions:
                description: Exclusions exclude members from some of the clusters
                  that the set is bound to.
                items:
                  description: Exclusion excludes one member from some clusters. Other
                    bindings may still select those clusters for it.
                  properties:
                    clusterNames:
                      description: ClusterNames names the clusters.
                      items:
                        type: string
                      type: array
                    policyName:
                      description: PolicyName names the member.
                      minLength: 1
                      type: string
                    reason:
                      description: Reason is free-form text, which the hub does not
                        interpret.
                      type: string
                  required:
                  - clusterNames
                  - policyName
                  type: object
                type: array
              policies:
                description: Policies names the members.
                items:
                  minLength: 1
                  type: string
                type: array
            required:
            - policies
            type: object
          status:
            description: PolicySetStatus aggregates the status of the members.
            properties:
              compliant:
                description: Compliant is the worst state of the enabled members on
                  the set's clusters.
                enum:
                - Compliant
                - Pending
                - NonCompliant
                type: string
              exclusions:
                description: Exclusions lists the excluded clusters of each member.
                items:
                  description: ExclusionStatus lists the excluded clusters of one
                    member.
                  properties:
                    clusters:
                      description: Clusters names the clusters.
                      items:
                        type: string
                      type: array
                    policyName:
                      description: PolicyName names the member.
                      type: string
                  required:
                  - policyName
                  type: object
                type: array
              placement:
                description: Placement lists the set's bindings.
                items:
                  description: BoundPlacement is a binding and the placement that
                    it refers to.
                  properties:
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
                  type: object
                type: array
              statusMessage:
                description: StatusMessage lists the members that are pending, disabled
                  or missing, or that have not reported a state.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
