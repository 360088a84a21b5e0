package operatorpolicy

import (
	"testing"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestPlannerUsesInjectedClock(t *testing.T) {
	var fx fixture
	cluster, policy := fx.buildCluster(), fx.compilePolicies()[0]
	planner := Planner{Clock: clocktesting.NewFakePassiveClock(testTime)}
	planner.AddPolicy(t.Context(), cluster, policy)
	conditions := planner.Evaluate(t.Context(), cluster, policy, nil).Status.Conditions
	NewWithT(t).Expect(conditions).To(ContainElement(HaveField("LastTransitionTime.Time", BeTemporally("==", testTime))))
}
