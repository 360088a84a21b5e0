package operatorpolicy

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

// newInvalidFixtures maps a message prefix to a fixture that causes it.
func newInvalidFixtures() map[string]fixture {
	const broken = "'{{ nonsense }}'"
	unsubscribed := fixture{subKind: absentObject}
	fixtures := map[string]fixture{}
	for _, testCase := range []struct {
		prefix  string
		fixture fixture
	}{
		{"unable to create template resolver: could not resolve the version template: ", newSpecPatch("versions: [" + broken + "]")},
		{"could not build subscription: ", newSpecPatch("subscription: {channel: '{{ skipObject }}'}")},
		{"name is required in spec.subscription", newSpecPatch("subscription: {name: null}")},
		{"the name 'Op' used for the subscription is invalid: a low", newSpecPatch("subscription: {name: Op}")},
		{
			"the namespace 'n.s' used for the subscription is not a valid namespace identifier",
			newSpecPatch("subscription: {namespace: n.s}"),
		},
		{`the policy spec.subscription is invalid: json: unknown field "foo"`, newSpecPatch("subscription: {config: {foo: 1}}")},
		{"installPlanApproval is prohibited in spec.subscription", newSpecPatch("subscription: {installPlanApproval: Manual}")},
		{
			defaultsErrorPrefix + "the PackageManifest didn't specify a catalog",
			unsubscribed.withOverlay(fixture{manifestKind: "status: {catalogSource: null}"}),
		},
		{
			defaultsErrorPrefix + "the catalog specified in the policy does not match what was found in the PackageManifest on the cluster",
			newSpecPatch("subscription: {source: other}"),
		},
		{
			"the default channel could not be determined because the PackageManifest didn't specify one",
			unsubscribed.withOverlay(fixture{manifestKind: "status: {defaultChannel: null}"}),
		},
		{"namespace is required in spec.subscription", newSpecPatch("subscription: {namespace: null}")},
		{"could not build operator group: ", newSpecPatch("operatorGroup: {name: " + broken + "}")},
		{
			"the namespace specified in spec.operatorGroup ('b') must match the namespace used for the subscription ('ns')",
			newSpecPatch("operatorGroup: {namespace: b}"),
		},
		{"name is required in spec.operatorGroup", newSpecPatch("operatorGroup: {}")},
		{`the policy spec.operatorGroup is invalid: json: unknown field "foo"`, newSpecPatch("operatorGroup: {name: ns-x, foo: 1}")},
		{
			"the specified operator is managed by multiple enforced policies (p.policies, q.policies)",
			fixture{"policy+": "metadata: {name: q}"},
		},
	} {
		fixtures[testCase.prefix] = testCase.fixture
	}
	return fixtures
}

func TestInvalidPolicies(t *testing.T) {
	fixturesByMessage := newInvalidFixtures()
	fixturesByMessage[defaultsErrorPrefix+"the PackageManifest was not found"] = fixture{manifestKind: absentObject, subKind: absentObject}
	for message, fx := range fixturesByMessage {
		f := fx.previewPolicy(t)
		if !strings.HasPrefix(f.Messages[0], "NonCompliant; "+message) ||
			!strings.HasPrefix(formatCondition(&f.Status, validType), "False InvalidPolicySpec: "+message) {
			t.Errorf("got %q, expected %q", f.Messages, message)
		}
	}
	checkCondition(t, newSpecPatch("subscription: {name: null}"), catalogKind,
		"Unknown InvalidPolicySpec: the status of the CatalogSource could not be determined because the policy is invalid", "", "", "")
	checkCondition(t, newSpecPatch("subscription: {name: null}"), csvKind,
		"False RelevantCSVNotFound: a relevant installed ClusterServiceVersion could not be found",
		"- Inapplicable: No relevant ClusterServiceVersion found", "", "")
	checkCondition(t, newSpecPatch("operatorGroup: {}"), groupKind, "Unknown InvalidPolicySpec", "", "", "")
	checkCondition(t, newSpecPatch("operatorGroup: {}"), csvKind, "True InstallSucceeded", "", "", "")
}

func TestInvalidOrInformPoliciesHaveNoActions(t *testing.T) {
	driftFixtures := []fixture{
		mustNotHavePolicy, pendingUpgrade, automaticApproval, copiedInstall, orphanedInstall,
		newSpecPatch("removalBehavior: {customResourceDefinitions: Delete}"),
		{groupKind: absentObject}, {subKind: absentObject}, {"Namespace": absentObject}, {csvKind: absentObject},
	}
	reasons := newInvalidFixtures()
	reasons["inform"] = informPolicy
	for name, reason := range reasons {
		t.Run(name, rapid.MakeCheck(func(r *rapid.T) {
			fx := fixture{}
			for _, overlay := range driftFixtures {
				if rapid.Bool().Draw(r, "included") {
					fx = fx.withOverlay(overlay)
				}
			}
			if f := fx.withOverlay(reason).previewPolicy(t); f.Actions != nil ||
				name != "inform" && f.Status.Compliant != v1.NonCompliant {
				r.Fatalf("messages %s, actions %s", f.Messages, formatActions(f.Actions))
			}
		}))
	}
}

func TestNamespaceDefaults(t *testing.T) {
	withoutNamespace := newSpecPatch("subscription: {namespace: null}").withOverlay(fixture{"flag": "flagged"})
	withSuggestedNamespace := withoutNamespace.withOverlay(fixture{
		manifestKind: "status: {channels: [{name: stable-1.2, currentCSVDesc: {annotations: " +
			"{operatorframework.io/suggested-namespace: suggested}}}]}",
	})
	expectEqual(t, "from the flag", withoutNamespace.previewPolicy(t).Status.ResolvedSubscriptionLabel, "op.flagged")
	expectEqual(t, "suggested", withSuggestedNamespace.previewPolicy(t).Status.ResolvedSubscriptionLabel, "op.suggested")

	recorder := newRecorder()
	fixture{}.enforcePolicy(t, recorder, testTime)
	withSuggestedNamespace.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "from the previous status", recorder.Status.ResolvedSubscriptionLabel, "op.ns")

	longName := strings.Repeat("a", 62)
	expectEqual(t, "truncated", newSpecPatch("complianceType: mustnothave, subscription: {name: "+longName+"}").
		previewPolicy(t).Status.ResolvedSubscriptionLabel, longName)
}

func TestOverlap(t *testing.T) {
	formatClusterLabel := func(cluster string) string { return "labels: {" + v1.Group + "/cluster-name: " + cluster + "}" }
	for other, overlaps := range map[string]bool{
		"metadata: {name: q}": true,
		"metadata: {name: q, " + formatClusterLabel("a") + "}":     true,
		"metadata: {name: q}, spec: {complianceType: mustnothave}": true,
		"metadata: {name: q, " + formatClusterLabel("b") + "}":     false,
		"metadata: {name: q}, spec: {remediationAction: inform}":   false,
	} {
		f := fixture{"policy": "metadata: {" + formatClusterLabel("a") + "}", "policy+": other}.previewPolicy(t)
		expectEqual(t, other, f.Status.OverlappingPolicies != nil, overlaps)
	}
}

// Without a PackageManifest the namespace is unknown, so the operator is absent only if no namespace has any of its objects.
func TestForbiddenOperatorWithoutNamespace(t *testing.T) {
	const absent, namespaceRequired = "True PolicyValidated", "False InvalidPolicySpec: namespace is required in spec.subscription"
	unlabeled := fixture{csvKind: "metadata: {labels: {olm.copiedFrom: null}}"}
	for name, testCase := range map[string]struct {
		fixture fixture
		valid   string
	}{
		"subscribed":         {fixture{csvKind: absentObject}, namespaceRequired},
		"labeled CSV":        {fixture{subKind: absentObject}, namespaceRequired},
		"CSV of the package": {copiedInstall.withOverlay(unlabeled).withOverlay(fixture{subKind: absentObject}), namespaceRequired},
		"copy alone":         {copiedInstall.withOverlay(fixture{subKind: absentObject}), absent},
		"CRD to delete": {newSpecPatch("removalBehavior: {customResourceDefinitions: Delete}").
			withOverlay(fixture{subKind: absentObject, csvKind: absentObject}), namespaceRequired},
		"CRD to keep":           {fixture{subKind: absentObject, csvKind: absentObject}, absent},
		"name that is a prefix": {newSpecPatch("subscription: {name: o}, removalBehavior: {customResourceDefinitions: Delete}"), absent},
	} {
		for _, flag := range []string{"", "flagged"} {
			t.Run(name+"/"+flag, func(t *testing.T) {
				fx := mustNotHavePolicy.withOverlay(newSpecPatch("subscription: {namespace: null}")).
					withOverlay(fixture{manifestKind: absentObject, "flag": flag}).withOverlay(testCase.fixture)
				f := checkCondition(t, fx, validType, testCase.valid, "", "", "")
				expectEqual(t, "compliance state", f.Status.Compliant, v1.ToComplianceState(testCase.valid == absent))
				expectEqual(t, "label", f.Status.ResolvedSubscriptionLabel, "")
			})
		}
	}
}
