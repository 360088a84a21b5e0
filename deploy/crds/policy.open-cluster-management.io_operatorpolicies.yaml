---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    policy.open-cluster-management.io/policy-type: template
  name: operatorpolicies.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: OperatorPolicy
    listKind: OperatorPolicyList
    plural: operatorpolicies
    singular: operatorpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.compliant
      name: Compliance state
      type: string
    - jsonPath: .spec.remediationAction
      name: Remediation
      type: string
    - jsonPath: .status.violations
      name: Violations
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          OperatorPolicy specifies that an operator must or must not be installed through the
          Operator Lifecycle Manager (OLM), and which of its versions are allowed.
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
            description: OperatorPolicySpec describes one operator. Its subscription,
              operatorGroup and versions may contain Go templates.
            properties:
              complianceConfig:
                default: {}
                description: ComplianceConfig specifies which conditions make the
                  policy NonCompliant. They are reported in either case.
                properties:
                  catalogSourceUnhealthy:
                    default: Compliant
                    description: CatalogSourceUnhealthy applies while the CatalogSource
                      is missing or not ready.
                    enum:
                    - Compliant
                    - NonCompliant
                    type: string
                  deploymentsUnavailable:
                    default: NonCompliant
                    description: DeploymentsUnavailable applies while a Deployment
                      of the operator is missing or has unavailable replicas.
                    enum:
                    - Compliant
                    - NonCompliant
                    type: string
                  deprecationsPresent:
                    default: Compliant
                    description: DeprecationsPresent applies while the package, the
                      channel or the installed bundle is deprecated.
                    enum:
                    - Compliant
                    - NonCompliant
                    type: string
                  minorChannelUpgradeAvailable:
                    default: Compliant
                    description: MinorChannelUpgradeAvailable applies while the package
                      has a channel for a later minor version.
                    enum:
                    - Compliant
                    - NonCompliant
                    type: string
                  upgradesAvailable:
                    default: Compliant
                    description: UpgradesAvailable applies while an InstallPlan waits
                      for approval.
                    enum:
                    - Compliant
                    - NonCompliant
                    type: string
                type: object
              complianceType:
                description: ComplianceType specifies whether the operator must be
                  installed or must be absent.
                enum:
                - musthave
                - mustnothave
                type: string
              operatorGroup:
                description: |-
                  OperatorGroup contains name, and optionally namespace and the fields of an OperatorGroup's spec. If it is unset,
                  any OperatorGroup in the namespace is compliant, and one that targets all namespaces is created if there is none.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              remediationAction:
                default: inform
                description: RemediationAction is inform to report differences, or
                  enforce to repair them too.
                enum:
                - Inform
                - inform
                - Enforce
                - enforce
                type: string
              removalBehavior:
                default: {}
                description: RemovalBehavior specifies which objects a mustnothave
                  policy deletes.
                properties:
                  clusterServiceVersions:
                    default: Delete
                    description: RemovalAction specifies whether a mustnothave policy
                      deletes the objects of one kind.
                    enum:
                    - Keep
                    - Delete
                    type: string
                  customResourceDefinitions:
                    default: Keep
                    description: CustomResourceDefinitions is Delete to delete the
                      operator's CRDs, which deletes every object of their kinds.
                    enum:
                    - Keep
                    - Delete
                    type: string
                  operatorGroups:
                    default: DeleteIfUnused
                    description: OperatorGroups is DeleteIfUnused to delete the policy's
                      OperatorGroup unless a Subscription remains in its namespace.
                    enum:
                    - Keep
                    - DeleteIfUnused
                    type: string
                  subscriptions:
                    default: Delete
                    description: RemovalAction specifies whether a mustnothave policy
                      deletes the objects of one kind.
                    enum:
                    - Keep
                    - Delete
                    type: string
                type: object
              severity:
                description: Severity is a label of the policy's metric. It has no
                  other effect.
                enum:
                - low
                - Low
                - medium
                - Medium
                - high
                - High
                - critical
                - Critical
                type: string
              subscription:
                description: |-
                  Subscription contains name, which is the name of both the package and the Subscription, and optionally
                  namespace, channel, source, sourceNamespace, startingCSV and config.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              upgradeApproval:
                description: |-
                  UpgradeApproval specifies whether an enforcing policy approves upgrades to the allowed versions.
                  The first installation is approved with either value.
                enum:
                - None
                - Automatic
                type: string
              versions:
                description: |-
                  Versions lists the allowed ClusterServiceVersion names. An entry may contain several,
                  separated by commas. An empty list allows all versions.
                items:
                  type: string
                type: array
            required:
            - complianceType
            - remediationAction
            - subscription
            - upgradeApproval
            type: object
          status:
            description: OperatorPolicyStatus is the result of the latest evaluation.
            properties:
              compliant:
                description: Compliant is the compliance state of the whole policy.
                enum:
                - Compliant
                - Pending
                - NonCompliant
                - Terminating
                type: string
              conditions:
                description: Conditions has the Compliant condition, and one entry
                  for each part of the installation.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      default: ""
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              eventsPendingSince:
                description: |-
                  EventsPendingSince is set while the API server rejects compliance Events.
                  History entries from that time onward have not been sent as Events.
                format: date-time
                type: string
              history:
                description: History holds the latest compliance messages, newest
                  first.
                items:
                  description: HistoryEntry is one compliance message.
                  properties:
                    lastTimestamp:
                      format: date-time
                      type: string
                    message:
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              overlappingPolicies:
                description: OverlappingPolicies lists, as name.namespace, the enforcing
                  policies for this Subscription if there are several.
                items:
                  type: string
                type: array
              relatedObjects:
                description: RelatedObjects lists the objects that the conditions
                  refer to.
                items:
                  description: RelatedObject is the evaluation result of one object,
                    which may not exist.
                  properties:
                    compliant:
                      type: string
                    object:
                      description: ObjectReference identifies an object.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        metadata:
                          description: ObjectName is the name and, for a namespaced
                            kind, the namespace of an object.
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                          type: object
                      type: object
                    properties:
                      description: ObjectProperties describes an object that exists.
                      properties:
                        createdByPolicy:
                          description: CreatedByPolicy indicates that this policy
                            created the object.
                          type: boolean
                        uid:
                          description: UID is the object's metadata.uid.
                          type: string
                      type: object
                    reason:
                      type: string
                  type: object
                type: array
              resolvedSubscriptionLabel:
                description: ResolvedSubscriptionLabel is the Subscription's name.namespace,
                  truncated as in OLM's labels.
                type: string
              subscriptionInterventionTime:
                description: |-
                  SubscriptionInterventionTime is when the agent will update the Subscription to refer to
                  an existing ClusterServiceVersion that it does not reference, unless OLM recovers first.
                format: date-time
                type: string
              violations:
                description: Violations counts the conditions that make the policy
                  NonCompliant.
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
