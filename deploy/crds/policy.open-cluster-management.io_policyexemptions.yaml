---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: policyexemptions.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: PolicyExemption
    listKind: PolicyExemptionList
    plural: policyexemptions
    singular: policyexemption
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires at
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .status.message
      name: Error
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PolicyExemption exempts objects from policies until it expires.
          An exempt object is not a violation, and is not written.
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
            description: PolicyExemptionSpec specifies which objects are exempt from
              which policies, until when, and why.
            properties:
              expiresAt:
                description: ExpiresAt is when the exemption ends.
                format: date-time
                type: string
              objects:
                description: 'Objects selects the exempt objects: one item must match.
                  If it is omitted, all objects of the policies are exempt.'
                items:
                  description: ObjectPattern selects objects. Each field may contain
                    the wildcards *, ? and [a-z]. An omitted field matches all objects.
                  properties:
                    apiGroup:
                      description: APIGroup matches the object's API group. "" is
                        the core group.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind matches the object's kind.
                      maxLength: 253
                      minLength: 1
                      type: string
                    name:
                      description: Name matches the object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: Namespace matches the object's namespace. "" matches
                        cluster-scoped objects.
                      maxLength: 253
                      type: string
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
              policySelector:
                description: PolicySelector selects the policies. It must not be empty.
                properties:
                  matchExpressions:
                    description: MatchExpressions lists requirements that the policy's
                      labels must meet.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: MatchLabels lists labels that the policy must have.
                    type: object
                  names:
                    description: Names lists policy names, which may contain the wildcards
                      *, ? and [a-z]. One of them must match.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 1000
                    type: array
                  namespaces:
                    description: Namespaces lists the namespaces of the policies,
                      not of their objects, with the same wildcards. One of them must
                      match.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 1000
                    type: array
                type: object
                x-kubernetes-validations:
                - message: policySelector must not be empty
                  rule: has(self.names) && size(self.names) > 0 || has(self.namespaces)
                    && size(self.namespaces) > 0 || has(self.matchLabels) && size(self.matchLabels)
                    > 0 || has(self.matchExpressions) && size(self.matchExpressions)
                    > 0
              reason:
                description: Reason documents why the exemption exists.
                maxLength: 1024
                minLength: 1
                type: string
            required:
            - expiresAt
            - policySelector
            - reason
            type: object
          status:
            description: PolicyExemptionStatus is the state of an exemption as the
              agent applies it.
            properties:
              message:
                description: Message explains why the exemption is invalid.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              state:
                description: State is Active, Expired or Invalid. An invalid exemption
                  exempts nothing.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
