# Lets the policy team-quota write only from 02:00 to 05:00 in Berlin.
apiVersion: policy.open-cluster-management.io/v1alpha1
kind: EnforcementWindow
metadata:
  name: team-quota-nightly
spec:
  type: Allow
  policySelector:
    names: [team-quota]
  schedule:
    cron: "0 2 * * *"
    duration: 3h
    timeZone: Europe/Berlin
  reason: Quotas change outside business hours.
