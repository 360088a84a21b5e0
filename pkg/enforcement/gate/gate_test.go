package gate

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

var (
	testPolicy    = Policy{Namespace: "policies", Name: "kernel-args", Labels: labels.Set{"disruptive": "true"}}
	testConfigMap = Object{Kind: "ConfigMap", Namespace: "perf-1", Name: "settings"}
	testNoon      = parseTime("2027-03-01T12:00")
)

// newWindow returns a window that selects every policy.
func newWindow(name, windowType, fields string) *Window {
	return DecodeWindow(newObject(name, "type: "+windowType+", policySelector: {}, "+fields))
}

// newExemption returns an exemption from testPolicy that expires at 13:00.
func newExemption(name, fields string) *Exemption {
	return DecodeExemption(newObject(name, `policySelector: {names: [kernel-args]}, expiresAt: "2027-03-01T13:00:00Z", reason: r, `+fields))
}

func TestWindowsCombine(t *testing.T) {
	nightly := newWindow("nightly", "Allow", formatSchedule("0 2 * * *", "3h", ""))
	evening := newWindow("evening", "Allow", formatSchedule("0 18 * * *", "1h", ""))
	open := newWindow("open", "Allow", "")
	freeze := newWindow("freeze", "Deny", `end: "2027-03-03T00:00:00Z"`)
	for name, test := range map[string]struct {
		windows  []*Window
		expected string
	}{
		"no window":               {nil, ""},
		"an inactive Deny":        {[]*Window{newWindow("later", "Deny", `start: "2027-04-01T00:00:00Z"`)}, ""},
		"one active Allow of two": {[]*Window{nightly, open}, ""},
		"an inactive Allow":       {[]*Window{nightly}, "nightly until 2027-03-02T02:00:00Z"},
		"the Allow that is next":  {[]*Window{nightly, evening}, "evening until 2027-03-01T18:00:00Z"},
		"an Allow that has ended": {[]*Window{newWindow("past", "Allow", `end: "2027-01-01T00:00:00Z"`)}, "past"},
		"Deny overrides Allow":    {[]*Window{open, freeze}, "freeze until 2027-03-03T00:00:00Z"},
		"Deny and then Allow":     {[]*Window{nightly, freeze}, "freeze until 2027-03-03T02:00:00Z"},
		"the Deny that ends last": {[]*Window{freeze, newWindow("suspend", "Deny", "")}, "suspend"},
		"never allowed":           {[]*Window{nightly, newWindow("night", "Deny", formatSchedule("0 1 * * *", "5h", ""))}, "nightly"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			// The decision must not depend on the time for which the Gate was built.
			for _, buildTime := range []time.Time{testNoon, testNoon.Add(-9 * time.Hour), testNoon.Add(100 * time.Hour)} {
				policyGate := NewSnapshot(test.windows, nil, nil).ForPolicy(testPolicy, buildTime)
				decision := policyGate.Decide(Request{Object: testConfigMap}, testNoon)
				if test.expected == "" {
					g.Expect(decision).To(BeZero())
					continue
				}
				g.Expect(decision.Result).To(Equal(Deferred))
				g.Expect(decision.Deferral.String()).To(Equal("enforcement is deferred by EnforcementWindow " + test.expected))
			}
		})
	}
}

func TestPolicySelector(t *testing.T) {
	for selector, expected := range map[string]bool{
		``:                           true,
		`names: [other, "kernel-*"]`: true,
		`names: [kernel]`:            false,
		`namespaces: ["polic*"]`:     true,
		`namespaces: [other]`:        false,
		`names: ["kernel-*"], matchLabels: {disruptive: "true"}`:        true,
		`names: ["kernel-*"], matchLabels: {disruptive: "false"}`:       false,
		`matchExpressions: [{key: disruptive, operator: DoesNotExist}]`: false,
	} {
		window := DecodeWindow(newObject("w", "type: Deny, policySelector: {"+selector+"}"))
		policyGate := NewSnapshot([]*Window{window}, nil, nil).ForPolicy(testPolicy, testNoon)
		NewWithT(t).Expect(policyGate != nil).To(Equal(expected), selector)
	}
}

func TestSomeWritesAreNeverDeferred(t *testing.T) {
	newCRD := func(plural string) Object {
		return Object{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition", Name: plural + "." + v1.Group}
	}
	denySnapshot := NewSnapshot([]*Window{newWindow("freeze", "Deny", "")}, nil, nil)
	for _, snapshot := range []*Snapshot{denySnapshot, NewSnapshot(nil, nil, errors.New("unreadable"))} {
		for _, test := range []struct {
			request  Request
			expected Result
		}{
			{Request{Object: testConfigMap}, Deferred},
			{Request{Object: testConfigMap, CompletesRecreate: true}, Allowed},
			{Request{Object: Object{Group: v1.Group, Kind: "EnforcementWindow", Name: "freeze"}}, Allowed},
			{Request{Object: Object{Group: v1.Group, Kind: "PolicyExemption", Name: "e"}}, Allowed},
			{Request{Object: Object{Group: "example.com", Kind: "EnforcementWindow", Name: "w"}}, Deferred},
			{Request{Object: newCRD("enforcementwindows")}, Allowed},
			{Request{Object: newCRD("policyexemptions")}, Allowed},
			{Request{Object: newCRD("policies")}, Deferred},
		} {
			decision := snapshot.ForPolicy(testPolicy, testNoon).Decide(test.request, testNoon)
			NewWithT(t).Expect(decision.Result).To(Equal(test.expected), "%+v", test.request)
		}
	}
}

func TestAllowsManualChanges(t *testing.T) {
	for window, expected := range map[*Window]bool{
		newWindow("active", "Deny", "allowManualChanges: true"):                             true,
		newWindow("unset", "Deny", ""):                                                      false,
		newWindow("allow", "Allow", "allowManualChanges: true"):                             false,
		newWindow("ended", "Deny", `allowManualChanges: true, end: "2027-01-01T00:00:00Z"`): false,
		newWindow("invalid", "Deny", "allowManualChanges: true, end: never"):                false,
	} {
		policyGate := NewSnapshot([]*Window{window}, nil, nil).ForPolicy(testPolicy, testNoon)
		NewWithT(t).Expect(policyGate.AllowsManualChanges(testNoon)).To(Equal(expected), window.Name)
	}
}

func TestExemptionMatchesUntilItExpires(t *testing.T) {
	expiry := testNoon.Add(time.Hour)
	for fields, expected := range map[string]Result{
		``: Exempt,
		`objects: [{kind: ConfigMap, namespace: "perf-*", name: settings}]`: Exempt,
		`objects: [{name: other}, {namespace: perf-1}]`:                     Exempt,
		`objects: [{apiGroup: "", namespace: perf-1, name: settings}]`:      Exempt,
		`objects: [{apiGroup: apps}]`:                                       Allowed,
		`objects: [{kind: Secret, name: settings}]`:                         Allowed,
		`objects: [{namespace: ""}]`:                                        Allowed,
		`objects: [{objectName: other}]`:                                    Allowed,
		`objects: [{name: "*"}, {name: "["}]`:                               Allowed,
		`objects: []`:                                                       Allowed,
	} {
		g := NewWithT(t)
		snapshot := NewSnapshot(nil, []*Exemption{newExemption("e", fields)}, nil)
		policyGate := snapshot.ForPolicy(testPolicy, testNoon)
		g.Expect(policyGate.Decide(Request{Object: testConfigMap}, expiry.Add(-1)).Result).To(Equal(expected), fields)
		g.Expect(policyGate.Decide(Request{Object: testConfigMap}, expiry)).To(BeZero(), fields)
		g.Expect(snapshot.ForPolicy(Policy{Name: "other"}, testNoon)).To(BeNil())
	}
}

func TestNextTransitionIsTheEarliestChange(t *testing.T) {
	g := NewWithT(t)
	windows := []*Window{newWindow("nightly", "Allow", formatSchedule("0 2 * * *", "3h", ""))}
	policyGate := NewSnapshot(windows, []*Exemption{newExemption("e", "")}, nil).ForPolicy(testPolicy, testNoon)
	now := testNoon
	for _, expected := range []string{"2027-03-01T13:00", "2027-03-02T02:00", "2027-03-02T05:00"} {
		now = policyGate.NextTransition(now)
		g.Expect(now).To(BeTemporally("==", parseTime(expected)))
	}
}

func BenchmarkDecideWith100WindowsAnd1000Exemptions(b *testing.B) {
	var windows []*Window
	var exemptions []*Exemption
	for i := range 1000 {
		exemptions = append(exemptions, newExemption(fmt.Sprint("e", i), fmt.Sprintf("objects: [{namespace: team-%d}]", i)))
	}
	for i := range 100 {
		windows = append(windows, newWindow(fmt.Sprint("w", i), "Deny", formatSchedule("0 2 * * *", "1h", "Europe/Berlin")))
	}
	policyGate := NewSnapshot(windows, exemptions, nil).ForPolicy(testPolicy, testNoon)
	b.ReportAllocs()
	for b.Loop() {
		policyGate.Decide(Request{Object: testConfigMap}, testNoon)
	}
}
