---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: placementbindings.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: PlacementBinding
    listKind: PlacementBindingList
    plural: placementbindings
    shortNames:
    - pb
    singular: placementbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .placementRef.name
      name: Placement
      type: string
    - jsonPath: .bindingOverrides.remediationAction
      name: Override
      type: string
    - jsonPath: .subFilter
      name: Filter
      type: string
    - jsonPath: .status.error
      name: Error
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          PlacementBinding binds Policies and PolicySets to the clusters that a placement selects. The subjects
          and the placement must be in the binding's namespace.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          bindingOverrides:
            description: BindingOverrides overrides fields of the replicas for the
              selected clusters.
            properties:
              remediationAction:
                description: RemediationAction enforces the policy on those clusters,
                  regardless of its own remediationAction.
                enum:
                - Enforce
                - enforce
                type: string
            type: object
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
          placementRef:
            description: PlacementRef refers to the placement that selects the clusters.
            properties:
              apiGroup:
                description: APIGroup must be the API group of the kind.
                enum:
                - apps.open-cluster-management.io
                - cluster.open-cluster-management.io
                type: string
              kind:
                description: Kind is Placement or PlacementRule.
                enum:
                - PlacementRule
                - Placement
                type: string
              name:
                description: Name is the name of the placement.
                minLength: 1
                type: string
            required:
            - apiGroup
            - kind
            - name
            type: object
          status:
            description: PlacementBindingStatus is empty while the binding is valid.
            properties:
              error:
                description: Error is the reason that the binding is ignored.
                type: string
            type: object
          subFilter:
            description: SubFilter, when restricted, limits the binding to clusters
              that another binding selects for the policy.
            enum:
            - restricted
            type: string
          subjects:
            description: Subjects are the Policies and PolicySets to bind.
            items:
              description: Subject names a Policy or a PolicySet.
              properties:
                apiGroup:
                  description: APIGroup is policy.open-cluster-management.io.
                  enum:
                  - policy.open-cluster-management.io
                  type: string
                kind:
                  description: Kind is Policy or PolicySet.
                  enum:
                  - Policy
                  - PolicySet
                  type: string
                name:
                  description: Name is the name of the subject.
                  minLength: 1
                  type: string
              required:
              - apiGroup
              - kind
              - name
              type: object
            minItems: 1
            type: array
        required:
        - placementRef
        - subjects
        type: object
    served: true
    storage: true
    subresources:
      status: {}
