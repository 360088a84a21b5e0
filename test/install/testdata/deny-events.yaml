# Denies every Event whose involvedObject is named "events-denied".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: deny-events}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE]}]
  validations: [{expression: "object.involvedObject.name != 'events-denied'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: deny-events}
spec: {policyName: deny-events, validationActions: [Deny]}
