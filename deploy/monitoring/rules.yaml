# The "namespace" label is the agent's namespace, which distinguishes hosted agents.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: config-policy-controller
spec:
  groups:
    - name: policy-agent
      rules:
        # last_over_time keeps the alert active across an agent restart. The policy's "severity" label is copied to
        # "policy_severity" because the alert's own "severity" overwrites it.
        - alert: PolicyNonCompliant
          expr: |
            max by (namespace, kind, policy_namespace, policy, policy_severity) (label_replace(
              last_over_time(cluster_policy_governance_info{job="config-policy-controller-metrics"}[2m]),
              "policy_severity", "$1", "severity", "(.*)"
            )) == 1
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.policy_namespace }}/{{ $labels.policy }} has been NonCompliant for an hour."
            description: Its status lists the noncompliant objects and their differences.
        - alert: PolicyFight
          expr: |
            max by (namespace, kind, policy_namespace, policy) (
              max_over_time(config_policy_fights{job="config-policy-controller-metrics"}[2m])
            ) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.policy_namespace }}/{{ $labels.policy }} has a write conflict."
            description: Its status names the field and the conflicting policy or field manager. Change one of the two.
        - alert: PolicyDeletionBlocked
          expr: |
            max by (namespace, kind, policy_namespace, policy) (
              max_over_time(config_policy_blocked_deletions{job="config-policy-controller-metrics"}[2m])
            ) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.policy_namespace }}/{{ $labels.policy }} has deletions that require approval."
            description: Its status names the first objects. Correct the policy, or run policy-agent approve.
        - alert: PolicyEvaluationErrors
          expr: |
            sum by (namespace) (increase(config_policy_evaluation_errors_total{job="config-policy-controller-metrics"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Evaluations keep failing on read errors or template errors.
            description: The affected policies are NonCompliant and report the cause. The failed templates are not enforced.
        - alert: PolicyEventsUndelivered
          expr: |
            max by (namespace) (config_policy_event_queue_depth{job="config-policy-controller-metrics"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Compliance Events are waiting to be delivered.
            description: The hub shows stale compliance states until they are delivered. The agent's log has the API error.
        - alert: PolicyEventsDropped
          expr: |
            sum by (namespace) (increase(config_policy_events_dropped_total{job="config-policy-controller-metrics"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: Compliance Events were dropped.
            description: The compliance history on the hub is incomplete. The agent's log has the API error.
        - alert: PolicyEnforcementDeferred
          expr: |
            max by (namespace, kind, policy_namespace, policy) (
              max_over_time(config_policy_deferred_writes{job="config-policy-controller-metrics"}[2m])
            ) > 0
          for: 7d
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.policy_namespace }}/{{ $labels.policy }} has had deferred writes for a week."
            description: An EnforcementWindow defers them. Check for a forgotten freeze, or an Allow window that has ended.
        - alert: PolicyEnforcementControlInvalid
          expr: |
            max by (namespace, kind) (config_policy_enforcement_controls_invalid{job="config-policy-controller-metrics"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "An object of kind {{ $labels.kind }} is invalid."
            description: An invalid window blocks its policies, and an invalid exemption exempts nothing. Its status has the error.
        - alert: PolicyEnforcementControlsUnreadable
          expr: |
            max by (namespace, kind) (config_policy_enforcement_controls_unreadable{job="config-policy-controller-metrics"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The policy agent cannot read the kind {{ $labels.kind }}."
            description: No policy is enforced until it can. The agent's log has the API error.
        - alert: PolicyAgentDown
          expr: |
            max by (namespace) (up{job="config-policy-controller-metrics"}) == 0
            or absent(up{job="config-policy-controller-metrics"})
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica of the policy agent can be scraped.
            description: Drift may not be repaired, and the policies' compliance states may be stale.
        - alert: PolicyAgentLeaderless
          expr: |
            max by (namespace) (leader_election_master_status{job="config-policy-controller-metrics"}) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The policy agent is running, but no replica is the leader.
            description: No policy is evaluated. The agent's log says why it cannot acquire its Lease.
