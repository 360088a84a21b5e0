---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: enforcementwindows.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: EnforcementWindow
    listKind: EnforcementWindowList
    plural: enforcementwindows
    singular: enforcementwindow
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.active
      name: Active
      type: boolean
    - jsonPath: .status.nextTransition
      name: Next transition
      type: string
    - jsonPath: .status.message
      name: Error
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: EnforcementWindow restricts when the policies that it selects
          may write. They are still evaluated and reported.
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
            description: EnforcementWindowSpec specifies when a window is active and
              which policies it applies to.
            properties:
              allowManualChanges:
                description: 'AllowManualChanges makes "prevent: Deny" act as Warn
                  while this Deny window is active.'
                type: boolean
              end:
                description: End is the time from which the window is never active.
                format: date-time
                type: string
              policySelector:
                description: PolicySelector selects the policies. {} selects all of
                  them.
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
              reason:
                description: Reason documents why the window exists.
                maxLength: 1024
                type: string
              schedule:
                description: Schedule makes the window recur. Without it, the window
                  is active from start to end.
                properties:
                  cron:
                    description: 'Cron specifies the start of each period in five
                      fields: minute, hour, day of month, month and day of week.'
                    maxLength: 512
                    type: string
                  duration:
                    description: Duration is the length of each period, such as 90m
                      or 3h.
                    maxLength: 64
                    type: string
                  timeZone:
                    description: TimeZone is the IANA time zone of cron, such as Europe/Berlin.
                      The default is UTC.
                    maxLength: 64
                    type: string
                required:
                - cron
                - duration
                type: object
              start:
                description: Start is the time before which the window is never active.
                format: date-time
                type: string
              type:
                description: |-
                  Type is Allow or Deny. A policy writes only if no Deny window that selects it is active and,
                  if any Allow window selects it, one of those is active.
                enum:
                - Allow
                - Deny
                type: string
            required:
            - policySelector
            - type
            type: object
          status:
            description: EnforcementWindowStatus is the state of a window as the agent
              applies it.
            properties:
              active:
                description: Active indicates that the state is Active.
                type: boolean
              message:
                description: Message explains why the window is invalid.
                type: string
              nextTransition:
                description: NextTransition is when the window next becomes active
                  or inactive.
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              state:
                description: State is Active, Inactive or Invalid. An invalid window
                  blocks the policies that it selects.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
