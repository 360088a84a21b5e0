package operatorpolicy

import (
	"errors"
	"testing"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// An enforced musthave policy blocks an enforced mustnothave policy, and is then edited.
func TestClaimIsKeptAfterAnInvalidEdit(t *testing.T) {
	const deleteActions = "delete OperatorGroup, delete Subscription, delete ClusterServiceVersion"
	editPolicy := func(fields string) *Policy {
		return fixture{"policy": "metadata: {generation: 2}, spec: {" + fields + "}"}.compilePolicies()[0]
	}
	for name, testCase := range map[string]struct {
		edited  *Policy
		actions string
	}{
		"typo":                {editPolicy("subscription: {config: {foo: 1}}"), ""},
		"failed lookup":       {editPolicy(`versions: ['{{ fromConfigMap "a" "b" "c" }}']`), ""},
		"hub unreachable":     {NewFailedPolicy(editPolicy("").source, errors.New("timeout")), ""},
		"inform, with typo":   {editPolicy("remediationAction: inform, subscription: {config: {foo: 1}}"), deleteActions},
		"another namespace":   {editPolicy("subscription: {namespace: other}"), deleteActions},
		"nonexistent package": {editPolicy("complianceType: mustnothave, subscription: {name: nothing, namespace: null}"), deleteActions},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cluster, recorder := t.Context(), fixture{}.buildCluster(), newRecorder()
			var running, restarted ClaimIndex
			for _, policy := range []*Policy{fixture{}.compilePolicies()[0], testCase.edited} {
				desired := policy.Render(ctx, cluster.Objects).ApplyDefaults(ctx, cluster, recorder.Status)
				running.Update(desired)
				recorder.Record(desired.Decide(ctx, cluster, &running, recorder.Status, testTime), nil)
			}
			stored := *testCase.edited.source
			stored.Status = *recorder.Status
			restarted.Restore(&stored)

			emptyStatus := newRecorder().Status
			other := mustNotHavePolicy.withOverlay(fixture{"policy": "metadata: {name: q}"}).
				compilePolicies()[0].Render(ctx, cluster.Objects).ApplyDefaults(ctx, cluster, emptyStatus)
			for phase, claims := range map[string]*ClaimIndex{"while running": &running, "after a restart": &restarted} {
				claims.Update(other)
				expectEqual(t, phase, formatActions(other.Decide(ctx, cluster, claims, emptyStatus, testTime).Actions()), testCase.actions)
			}
		})
	}
}

// A redacted label cannot be compared, so the overlap is restored from status.overlappingPolicies.
func TestRedactedClaimIsRestored(t *testing.T) {
	ctx, cluster, emptyStatus := t.Context(), fixture{}.buildCluster(), newRecorder().Status
	bothPolicies := []string{"p.policies", "q.policies"}
	for name, testCase := range map[string]struct {
		own, others []string
		blocked     bool
	}{
		"both list the overlap":       {bothPolicies, bothPolicies, true},
		"the redacted one is invalid": {nil, bothPolicies, true},
		"there was no overlap":        {nil, nil, false},
	} {
		redacted := *fixture{}.compilePolicies()[0].source
		other := mustNotHavePolicy.withOverlay(fixture{"policy": "metadata: {name: q}"}).compilePolicies()[0]
		redacted.Status.ResolvedSubscriptionLabel = "op.[redacted]"
		redacted.Status.OverlappingPolicies = testCase.own
		other.source.Status.ResolvedSubscriptionLabel = "op.ns"
		other.source.Status.OverlappingPolicies = testCase.others
		var notified []objects.Key
		claims := ClaimIndex{OnChange: func(policy objects.Key) { notified = append(notified, policy) }}
		claims.Restore(&redacted)
		claims.Restore(other.source)
		desired := other.Render(ctx, cluster.Objects).ApplyDefaults(ctx, cluster, emptyStatus)
		claims.Update(desired)
		expectEqual(t, name, desired.Decide(ctx, cluster, &claims, emptyStatus, testTime).Actions() == nil, testCase.blocked)

		notified = nil
		claims.Remove(objects.Key{Namespace: "policies", Name: "p"})
		expectEqual(t, name+": notified", notified != nil, testCase.blocked)
	}
}
