---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    policy.open-cluster-management.io/policy-type: template
  name: configurationpolicies.policy.open-cluster-management.io
spec:
  group: policy.open-cluster-management.io
  names:
    kind: ConfigurationPolicy
    listKind: ConfigurationPolicyList
    plural: configurationpolicies
    singular: configurationpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.compliant
      name: Compliance state
      type: string
    - jsonPath: .spec.remediationAction
      name: Remediation
      type: string
    - jsonPath: .spec.prevent
      name: Prevent
      type: string
    - jsonPath: .status.violations
      name: Violations
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ConfigurationPolicy specifies the objects that a cluster must have or must not have,
          and whether a difference is only reported or also repaired.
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
            description: ConfigurationPolicySpec holds exactly one of object-templates
              and object-templates-raw.
            properties:
              customMessage:
                description: CustomMessage replaces the compliance message in the
                  history and in Events.
                properties:
                  compliant:
                    description: Compliant applies while the policy is Compliant.
                    type: string
                  noncompliant:
                    description: NonCompliant applies in every other state.
                    type: string
                type: object
              evaluationInterval:
                description: EvaluationInterval specifies when the policy is evaluated
                  again.
                properties:
                  compliant:
                    description: Compliant applies while the policy is Compliant.
                    pattern: ^(?:(?:(?:[0-9]+(?:.[0-9])?)(?:h|m|s|(?:ms)|(?:us)|(?:ns)))|never|watch)+$
                    type: string
                  noncompliant:
                    description: NonCompliant applies in every other state.
                    pattern: ^(?:(?:(?:[0-9]+(?:.[0-9])?)(?:h|m|s|(?:ms)|(?:us)|(?:ns)))|never|watch)+$
                    type: string
                type: object
              namespaceSelector:
                description: NamespaceSelector selects the namespaces for object definitions
                  that have no namespace.
                properties:
                  exclude:
                    description: Exclude lists name patterns, none of which may match.
                    items:
                      minLength: 1
                      type: string
                    type: array
                  include:
                    description: Include lists name patterns (*, ?, [a-z]), one of
                      which must match.
                    items:
                      minLength: 1
                      type: string
                    type: array
                  matchExpressions:
                    description: MatchExpressions must all match the namespace's labels.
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
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: MatchLabels must all be on the namespace. An empty
                      map selects every namespace.
                    type: object
                  terminatingInclusion:
                    default: Default
                    description: |-
                      TerminatingInclusion specifies whether namespaces that are being deleted are selected:
                      IfMatch, Never, or Default to use --default-terminating-namespace-inclusion.
                    enum:
                    - IfMatch
                    - Never
                    - Default
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              object-templates:
                description: ObjectTemplates are evaluated in order.
                items:
                  description: ObjectTemplate selects objects and specifies their
                    desired state.
                  properties:
                    complianceType:
                      description: ComplianceType is musthave (at least these fields),
                        mustonlyhave (exactly these) or mustnothave.
                      enum:
                      - MustHave
                      - Musthave
                      - musthave
                      - MustOnlyHave
                      - Mustonlyhave
                      - mustonlyhave
                      - MustNotHave
                      - Mustnothave
                      - mustnothave
                      type: string
                    metadataComplianceType:
                      description: MetadataComplianceType replaces complianceType
                        for labels and annotations.
                      enum:
                      - MustHave
                      - Musthave
                      - musthave
                      - MustOnlyHave
                      - Mustonlyhave
                      - mustonlyhave
                      type: string
                    objectDefinition:
                      description: ObjectDefinition is the desired object, which may
                        be partial.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    objectSelector:
                      description: ObjectSelector selects existing objects by label,
                        for a definition without a name.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    recordDiff:
                      description: RecordDiff specifies where the diff is recorded.
                        If unset, it is recorded in the status unless it may be sensitive.
                      enum:
                      - Log
                      - InStatus
                      - None
                      type: string
                    recreateOption:
                      default: None
                      description: RecreateOption specifies when an enforcing policy
                        deletes and creates an object instead of patching it.
                      enum:
                      - None
                      - IfRequired
                      - Always
                      type: string
                    validations:
                      description: Validations are rules that every selected object
                        must pass. They never cause a write.
                      items:
                        description: 'Validation is a rule that every object of a
                          template must pass: a CEL expression or an existing admission
                          policy.'
                        properties:
                          binding:
                            description: Binding is the name of a ValidatingAdmissionPolicyBinding
                              to evaluate instead of the other fields.
                            type: string
                          expression:
                            description: Expression is a CEL expression over object
                              and namespaceObject that must evaluate to true.
                            type: string
                          message:
                            description: Message is reported when the expression is
                              false.
                            type: string
                          messageExpression:
                            description: MessageExpression is a CEL expression that
                              returns the message. It is ignored if the object's diff
                              is redacted.
                            type: string
                        type: object
                      type: array
                  required:
                  - complianceType
                  - objectDefinition
                  type: object
                  x-kubernetes-validations:
                  - message: validations are not allowed with mustnothave
                    rule: '!has(self.validations) || size(self.validations) == 0 ||
                      !(self.complianceType in [''MustNotHave'', ''Mustnothave'',
                      ''mustnothave''])'
                type: array
              object-templates-raw:
                description: ObjectTemplatesRaw is a Go template whose output is the
                  YAML list of object templates.
                type: string
              prevent:
                description: |-
                  Prevent makes the API server deny, warn about or audit writes that would violate the policy.
                  Deny acts as Warn unless remediationAction is enforce. The agent must run with --enable-prevention.
                enum:
                - Deny
                - Warn
                - Audit
                type: string
              pruneObjectBehavior:
                default: None
                description: PruneObjectBehavior selects the objects that an enforcing
                  policy deletes when it no longer requires them.
                enum:
                - DeleteAll
                - DeleteIfCreated
                - None
                type: string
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
            required:
            - remediationAction
            type: object
            x-kubernetes-validations:
            - message: exactly one of object-templates and object-templates-raw is
                required
              rule: has(self.object__dash__templates) != has(self.object__dash__templates__dash__raw)
          status:
            description: ConfigurationPolicyStatus is the result of the latest evaluation.
            properties:
              compliancyDetails:
                description: CompliancyDetails has one entry for each object template,
                  in order.
                items:
                  description: TemplateStatus is the evaluation result of one object
                    template.
                  properties:
                    Compliant:
                      description: ComplianceState is the result of evaluating a policy,
                        a template or an object.
                      enum:
                      - Compliant
                      - Pending
                      - NonCompliant
                      - Terminating
                      type: string
                    Validity:
                      description: Validity may hold a digest of the inventory.
                      properties:
                        reason:
                          type: string
                        valid:
                          type: boolean
                      type: object
                    conditions:
                      description: Conditions has exactly one entry.
                      items:
                        description: TemplateCondition holds the reason for a template's
                          compliance state.
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            description: Type is violation or notification.
                            type: string
                        required:
                        - type
                        type: object
                      type: array
                  type: object
                type: array
              compliant:
                description: Compliant is the compliance state of the whole policy.
                enum:
                - Compliant
                - Pending
                - NonCompliant
                - Terminating
                type: string
              conditions:
                description: Conditions holds the Compliant condition.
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
              lastEvaluated:
                description: LastEvaluated is the time, in RFC 3339, of the latest
                  evaluation that was polled or changed something.
                type: string
              lastEvaluatedGeneration:
                description: LastEvaluatedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              prevention:
                description: Prevention has one entry for each object template of
                  a policy with spec.prevent.
                items:
                  description: PreventionStatus describes the admission policy of
                    one object template.
                  properties:
                    action:
                      description: Action is the action in effect, if any. Deny acts
                        as Warn unless remediationAction is enforce.
                      enum:
                      - Deny
                      - Warn
                      - Audit
                      type: string
                    message:
                      description: Message lists the parts of the template that are
                        not checked, with the reason.
                      type: string
                    name:
                      description: Name is the name of the ValidatingAdmissionPolicy
                        and of its binding.
                      type: string
                    state:
                      description: PreventionState indicates how much of an object
                        template the API server checks.
                      enum:
                      - Active
                      - Partial
                      - Unsupported
                      - Error
                      type: string
                    template:
                      description: Template is the index of the object template.
                      type: integer
                  required:
                  - state
                  - template
                  type: object
                type: array
              relatedObjects:
                description: RelatedObjects lists the objects that the policy selects.
                items:
                  description: RelatedObject is the evaluation result of one object,
                    which may not exist.
                  properties:
                    compliant:
                      type: string
                    differences:
                      description: Differences lists the first few fields that make
                        the object noncompliant.
                      items:
                        description: Difference is one field whose live value differs
                          from its desired value.
                        properties:
                          found:
                            description: Actual is the live object's value as JSON,
                              or <absent>. It is omitted if the object's diff is redacted.
                            type: string
                          lastWriter:
                            description: LastWriter is the field manager that last
                              wrote the field, if the API server recorded one.
                            type: string
                          path:
                            description: Path is the path of the field.
                            type: string
                          wanted:
                            description: Desired is the definition's value as JSON,
                              or <absent>. It is omitted if the object's diff is redacted.
                            type: string
                        required:
                        - path
                        type: object
                      type: array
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
                          description: CreatedByPolicy indicates whether this policy
                            created the object.
                          type: boolean
                        diff:
                          description: Diff is a unified diff from the live object
                            to the desired object.
                          type: string
                        matchesAfterDryRun:
                          description: MatchesAfterDryRun indicates that the object
                            matches the definition after the API server's defaulting
                            in a dry run.
                          type: boolean
                        uid:
                          description: UID is the object's metadata.uid.
                          type: string
                      type: object
                    reason:
                      type: string
                  type: object
                type: array
              relatedObjectsOmitted:
                description: |-
                  RelatedObjectsOmitted counts the objects omitted from relatedObjects to keep
                  the status within the size limit. Compliant objects are omitted first.
                type: integer
              violations:
                description: |-
                  Violations counts the noncompliant objects, and the templates that could
                  not be evaluated. It is exact even if relatedObjects is truncated.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
