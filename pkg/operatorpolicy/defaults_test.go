package operatorpolicy

import (
	"testing"
)

func TestChannelOfARecreatedSubscription(t *testing.T) {
	const (
		channelHead  = "currentCSV: op.v1, entries: [{name: op.v1}]"
		inChannel    = "currentCSV: op.v2, entries: [{name: op.v2}, {name: op.v1}]"
		notInChannel = "currentCSV: op.v2, entries: [{name: op.v2}]"
	)
	for name, testCase := range map[string]struct {
		old, defaultChannel, expected string
		fixture                       fixture
	}{
		"only the old channel has the CSV": {inChannel, notInChannel, "old", nil},
		"it is the head of the old one":    {channelHead, inChannel, "old", nil},
		"both list it":                     {inChannel, inChannel, "standard", nil},
		"it is the head of both":           {channelHead, channelHead, "standard", nil},
		"none has it":                      {notInChannel, notInChannel, "standard", nil},
		"no CSV is left":                   {channelHead, notInChannel, "standard", fixture{csvKind: absentObject}},
		"the policy names one":             {channelHead, notInChannel, "named", newSpecPatch("subscription: {channel: named}")},
	} {
		fx := fixture{
			subKind: absentObject, manifestKind: "status: {defaultChannel: standard, channels: [{name: old, " + testCase.old +
				"}, {name: standard, " + testCase.defaultChannel + "}]}",
		}
		created := fx.withOverlay(testCase.fixture).previewPolicy(t).Actions[0].Content["spec"].(map[string]any)
		expectEqual(t, name, created["channel"], any(testCase.expected))
	}
}

func TestDefaultsAreNotEnforcedOnASubscriptionThatHasChangedSince(t *testing.T) {
	for name, testCase := range map[string]struct {
		before, after fixture
		stale         bool
	}{
		"edited":     {fixture{}, fixture{subKind: "spec: {channel: chosen}"}, true},
		"created":    {fixture{subKind: absentObject}, fixture{subKind: "spec: {channel: chosen}"}, true},
		"deleted":    {fixture{}, fixture{subKind: absentObject}, true},
		"new status": {fixture{}, fixture{subKind: "status: {state: AtLatestKnown}"}, false},
	} {
		ctx, before, emptyStatus := t.Context(), testCase.before.buildCluster(), newRecorder().Status
		desired := testCase.before.compilePolicies()[0].Render(ctx, before.Objects).ApplyDefaults(ctx, before, emptyStatus)
		decision := desired.Decide(ctx, testCase.after.buildCluster(), &ClaimIndex{}, emptyStatus, testTime)
		expectEqual(t, name+": stale", decision.Stale, testCase.stale)
		expectEqual(t, name+": actions", formatActions(decision.Actions()), "")
	}
}
