# Try it: policy-agent admission -f examples/cel/admission
apiVersion: v1
kind: ConfigMap
metadata:
  name: trusted-images
  namespace: default
data:
  prefix: registry.example.com/
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trusted-images
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  variables:
    - name: images
      expression: object.spec.template.spec.containers.map(c, c.image)
  validations:
    - expression: variables.images.all(i, i.startsWith(params.data.prefix))
      messageExpression: "'images must come from ' + params.data.prefix"
      reason: Forbidden
    - expression: variables.images.all(i, !i.endsWith(':latest'))
      message: images must be pinned
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trusted-images
spec:
  policyName: trusted-images
  validationActions: [Deny]
  paramRef: {name: trusted-images, namespace: default, parameterNotFoundAction: Deny}
  matchResources:
    namespaceSelector:
      matchLabels: {stage: production}
