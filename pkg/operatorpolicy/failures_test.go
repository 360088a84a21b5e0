package operatorpolicy

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// failingReader returns an error from List for one kind.
type failingReader struct {
	objects.Reader
	kind objects.Resource
}

func (r failingReader) List(ctx context.Context, kind objects.Resource, namespace string,
	selector labels.Selector,
) ([]*objects.Object, error) {
	if kind == r.kind {
		return nil, errors.New("timeout")
	}
	return r.Reader.List(ctx, kind, namespace, selector)
}

func TestFailedReadIsNotTreatedAsAbsent(t *testing.T) {
	withoutNamespace := mustNotHavePolicy.withOverlay(newSpecPatch("subscription: {namespace: null}")).
		withOverlay(fixture{manifestKind: absentObject, subKind: absentObject, csvKind: absentObject})
	const csvReadFailed = "Unknown ReadFailed: the status of the ClusterServiceVersion could not be determined: timeout"
	for name, testCase := range map[string]struct {
		fixture   fixture
		kind      objects.Resource
		condition string
	}{
		"installing": {fixture{subKind: absentObject}, OperatorGroups,
			"Unknown ReadFailed: the status of the OperatorGroup could not be determined: timeout"},
		"selecting a channel": {fixture{subKind: absentObject}, ClusterServiceVersions, csvReadFailed},
		"removing": {mustNotHavePolicy, InstallPlans,
			"Unknown ReadFailed: the status of the InstallPlan could not be determined: timeout"},
		"searching all namespaces": {withoutNamespace, ClusterServiceVersions, csvReadFailed},
	} {
		f := new(Planner).Preview(t.Context(), Cluster{Objects: failingReader{testCase.fixture.buildCluster().Objects, testCase.kind}},
			testCase.fixture.compilePolicies()...)[0]
		expectEqual(t, name+": condition", formatCondition(&f.Status, getConditionType(testCase.kind)), testCase.condition)
		expectEqual(t, name+": compliance state", f.Status.Compliant, v1.NonCompliant)
		expectEqual(t, name+": actions", formatActions(f.Actions), "")
	}
}

func TestOLMMissing(t *testing.T) {
	const message = "the Operator Lifecycle Manager (OLM) is missing: the cluster does not serve " +
		"operators.coreos.com/v1alpha1 Subscription"
	for _, fx := range []fixture{{}, mustNotHavePolicy} {
		f := new(Planner).Preview(t.Context(), Cluster{Objects: objects.NewSnapshot([]objects.Resource{objects.Namespaces}, nil)},
			fx.compilePolicies()...)[0]
		for _, kind := range listEvaluatedKinds() {
			expectEqual(t, kind.Kind, formatCondition(&f.Status, getConditionType(kind)), "Unknown OLMMissing: "+message)
		}
		expectEqual(t, "message", f.Messages[0], "NonCompliant; "+message)
		expectEqual(t, "actions", formatActions(f.Actions), "")
	}
}

func TestForbiddenRepair(t *testing.T) {
	const mismatched = "False SubscriptionMismatch: the Subscription found on the cluster does not match the policy"
	for expected, fx := range map[string]fixture{mismatched + " and can't be enforced": {}, mismatched: informPolicy} {
		ctx, cluster, recorder := t.Context(), fx.buildCluster(), newRecorder()
		desired := fx.compilePolicies()[0].Render(ctx, cluster.Objects).ApplyDefaults(ctx, cluster, recorder.Status)
		observed := &observedState{now: testTime, previous: recorder.Status}
		(&observer{Cluster: cluster, ctx: ctx}).observeState(desired, observed, &ClaimIndex{})
		observed.subscriptionDrift = &drift{forbidden: true}
		decision := makeDecision(desired, observed)
		recorder.Record(decision, nil)
		expectEqual(t, "condition", formatCondition(recorder.Status, getConditionType(Subscriptions)), expected)
		expectEqual(t, "actions", formatActions(decision.Actions()), "")
	}
}
