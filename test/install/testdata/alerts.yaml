# For `promtool test rules`. rules.yaml is the spec of the PrometheusRule. One sample is one minute.
rule_files: [rules.yaml]
tests:
  - name: a violation alerts after an hour, across a restart, and ends when mended
    interval: 1m
    input_series:
      - series: cluster_policy_governance_info{job="config-policy-controller-metrics", namespace="a", pod="old", kind="ConfigurationPolicy", policy_namespace="n", policy="p", severity="low"}
        values: 1x30 stale
      - series: cluster_policy_governance_info{job="config-policy-controller-metrics", namespace="a", pod="new", kind="ConfigurationPolicy", policy_namespace="n", policy="p", severity="low"}
        values: _x32 1x37 0x10
      - series: cluster_policy_governance_info{job="config-policy-controller-metrics", namespace="a", policy="compliant"}
        values: 0x80
      - series: cluster_policy_governance_info{job="config-policy-controller-metrics", namespace="a", policy="no-state"}
        values: -1x80
    alert_rule_test:
      - {alertname: PolicyNonCompliant, eval_time: 59m}
      - alertname: PolicyNonCompliant
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, kind: ConfigurationPolicy, policy_namespace: "n", policy: p, policy_severity: low}
            exp_annotations:
              summary: ConfigurationPolicy n/p has been NonCompliant for an hour.
              description: Its status lists the noncompliant objects and their differences.
      - {alertname: PolicyNonCompliant, eval_time: 72m}

  - name: a lasting fight alerts, and a short one does not
    interval: 1m
    input_series:
      - series: config_policy_fights{job="config-policy-controller-metrics", namespace="a", kind="ConfigurationPolicy", policy_namespace="n", policy="p"}
        values: 1x15 stale
      - series: config_policy_fights{job="config-policy-controller-metrics", namespace="a", policy="short"}
        values: 1x4 stale
    alert_rule_test:
      - {alertname: PolicyFight, eval_time: 9m}
      - alertname: PolicyFight
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, kind: ConfigurationPolicy, policy_namespace: "n", policy: p}
            exp_annotations:
              summary: ConfigurationPolicy n/p has a write conflict.
              description: Its status names the field and the conflicting policy or field manager. Change one of the two.
      - {alertname: PolicyFight, eval_time: 19m}

  - name: blocked deletions alert until they are approved
    interval: 1m
    input_series:
      - series: config_policy_blocked_deletions{job="config-policy-controller-metrics", namespace="a", kind="ConfigurationPolicy", policy_namespace="n", policy="p"}
        values: 40x10 stale
    alert_rule_test:
      - {alertname: PolicyDeletionBlocked, eval_time: 4m}
      - alertname: PolicyDeletionBlocked
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, kind: ConfigurationPolicy, policy_namespace: "n", policy: p}
            exp_annotations:
              summary: ConfigurationPolicy n/p has deletions that require approval.
              description: Its status names the first objects. Correct the policy, or run policy-agent approve.
      - {alertname: PolicyDeletionBlocked, eval_time: 14m}

  - name: errors that go on alert, and one burst does not
    interval: 1m
    input_series:
      - series: config_policy_evaluation_errors_total{job="config-policy-controller-metrics", namespace="a"}
        values: 0+1x20 20x20
      - series: config_policy_evaluation_errors_total{job="config-policy-controller-metrics", namespace="burst"}
        values: 0 0 50x40
    alert_rule_test:
      - {alertname: PolicyEvaluationErrors, eval_time: 10m}
      - alertname: PolicyEvaluationErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Evaluations keep failing on read errors or template errors.
              description: The affected policies are NonCompliant and report the cause. The failed templates are not enforced.
      - {alertname: PolicyEvaluationErrors, eval_time: 32m}

  - name: a queue that never empties alerts, and so does one dropped Event
    interval: 1m
    input_series:
      - series: config_policy_event_queue_depth{job="config-policy-controller-metrics", namespace="a"}
        values: 3x12 0x20
      - series: config_policy_event_queue_depth{job="config-policy-controller-metrics", namespace="busy"}
        values: 9x5 0 9x5 0x20
      - series: config_policy_events_dropped_total{job="config-policy-controller-metrics", namespace="a"}
        values: 0x10 1x20
    alert_rule_test:
      - alertname: PolicyEventsUndelivered
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Compliance Events are waiting to be delivered.
              description: The hub shows stale compliance states until they are delivered. The agent's log has the API error.
      - {alertname: PolicyEventsUndelivered, eval_time: 14m}
      - {alertname: PolicyEventsDropped, eval_time: 10m}
      - alertname: PolicyEventsDropped
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Compliance Events were dropped.
              description: The compliance history on the hub is incomplete. The agent's log has the API error.
      - {alertname: PolicyEventsDropped, eval_time: 28m}

  - name: the agent is down once its last replica is, and when it is no target at all
    interval: 1m
    input_series:
      - series: up{job="config-policy-controller-metrics", namespace="a", pod="first"}
        values: 0x20 stale
      - series: up{job="config-policy-controller-metrics", namespace="a", pod="second"}
        values: 1x9 0x10 stale
      - series: up{job="another"}
        values: 1x30
    alert_rule_test:
      - {alertname: PolicyAgentDown, eval_time: 14m}
      - alertname: PolicyAgentDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations: &down
              summary: No replica of the policy agent can be scraped.
              description: Drift may not be repaired, and the policies' compliance states may be stale.
      - alertname: PolicyAgentDown
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: critical, job: config-policy-controller-metrics}
            exp_annotations: *down

  - name: a standby is no trouble while another replica leads
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="config-policy-controller-metrics", namespace="a", pod="first"}
        values: 0x20
      - series: leader_election_master_status{job="config-policy-controller-metrics", namespace="a", pod="second"}
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: PolicyAgentLeaderless, eval_time: 14m}
      - alertname: PolicyAgentLeaderless
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a}
            exp_annotations:
              summary: The policy agent is running, but no replica is the leader.
              description: No policy is evaluated. The agent's log says why it cannot acquire its Lease.

  - name: writes that are deferred for a week alert, and those deferred for a day do not
    interval: 1m
    input_series:
      - series: config_policy_deferred_writes{job="config-policy-controller-metrics", namespace="a", kind="ConfigurationPolicy", policy_namespace="n", policy="p"}
        values: 3x10100
      - series: config_policy_deferred_writes{job="config-policy-controller-metrics", namespace="a", policy="nightly"}
        values: 1x1400 stale
    alert_rule_test:
      - {alertname: PolicyEnforcementDeferred, eval_time: 23h}
      - alertname: PolicyEnforcementDeferred
        eval_time: 7d1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, kind: ConfigurationPolicy, policy_namespace: "n", policy: p}
            exp_annotations:
              summary: ConfigurationPolicy n/p has had deferred writes for a week.
              description: An EnforcementWindow defers them. Check for a forgotten freeze, or an Allow window that has ended.

  - name: invalid and unreadable windows alert until they are corrected
    interval: 1m
    input_series:
      - series: config_policy_enforcement_controls_invalid{job="config-policy-controller-metrics", namespace="a", kind="EnforcementWindow"}
        values: 1x15 0x5
      - series: config_policy_enforcement_controls_unreadable{job="config-policy-controller-metrics", namespace="a", kind="EnforcementWindow"}
        values: 1x15 0x5
    alert_rule_test:
      - {alertname: PolicyEnforcementControlInvalid, eval_time: 9m}
      - alertname: PolicyEnforcementControlInvalid
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, kind: EnforcementWindow}
            exp_annotations:
              summary: An object of kind EnforcementWindow is invalid.
              description: An invalid window blocks its policies, and an invalid exemption exempts nothing. Its status has the error.
      - {alertname: PolicyEnforcementControlInvalid, eval_time: 17m}
      - {alertname: PolicyEnforcementControlsUnreadable, eval_time: 4m}
      - alertname: PolicyEnforcementControlsUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, kind: EnforcementWindow}
            exp_annotations:
              summary: The policy agent cannot read the kind EnforcementWindow.
              description: No policy is enforced until it can. The agent's log has the API error.
      - {alertname: PolicyEnforcementControlsUnreadable, eval_time: 17m}
