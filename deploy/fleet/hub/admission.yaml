apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: policy-agent-hub-policies
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [policy.open-cluster-management.io]
        apiVersions: [v1]
        resources: [policies]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - {key: policy.open-cluster-management.io/root-policy, operator: DoesNotExist}
  matchConditions:
    # A Policy created before these rules were installed can still have its labels and finalizers updated.
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: oldObject != null || size(request.namespace) + size(object.metadata.name) <= 62
      message: a Policy's namespace and name may have 62 characters together
    - expression: >-
        has(object.spec.remediationAction) || dyn(object.spec)['policy-templates'].all(t,
          t.objectDefinition.?kind.orValue('') != 'ConfigurationPolicy' ||
          t.objectDefinition.?spec.?remediationAction.orValue('') != '')
      message: remediationAction must be set on the Policy or on each of its ConfigurationPolicy templates
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: policy-agent-hub-policies
spec:
  policyName: policy-agent-hub-policies
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: policy-agent-hub-policysets
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [policy.open-cluster-management.io]
        apiVersions: [v1beta1]
        resources: [policysets]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: excluded
      expression: dyn(object.spec).?exclusions.orValue([]).map(e, e.policyName)
  validations:
    - expression: variables.excluded.all(name, variables.excluded.exists_one(other, other == name))
      message: spec.exclusions may name a policy only once
    - expression: variables.excluded.all(name, name in object.spec.policies)
      message: spec.exclusions may name only policies that are in spec.policies
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: policy-agent-hub-policysets
spec:
  policyName: policy-agent-hub-policysets
  validationActions: [Deny]
