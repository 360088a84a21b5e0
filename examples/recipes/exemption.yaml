# Exempts the namespace load-test from the policy team-quota. Set expiresAt to a week from now.
apiVersion: policy.open-cluster-management.io/v1alpha1
kind: PolicyExemption
metadata:
  name: load-test
spec:
  policySelector:
    names: [team-quota]
  objects:
    - namespace: load-test
  expiresAt: "2027-02-01T00:00:00Z"
  reason: The load test needs more than 50 pods.
