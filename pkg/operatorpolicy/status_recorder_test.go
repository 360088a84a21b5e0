package operatorpolicy

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

var testTime = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestUnchangedObjectsLeaveStatusUnchanged(t *testing.T) {
	for _, fx := range []fixture{{}, pendingUpgrade, informPolicy.withOverlay(mustNotHavePolicy),
		newSpecPatch("subscription: {name: null}")} {
		recorder := newRecorder()
		fx.enforcePolicy(t, recorder, testTime)
		before := recorder.Status
		if _, result := fx.enforcePolicy(t, recorder, testTime.Add(time.Hour)); result.Reports != nil ||
			!reflect.DeepEqual(before, recorder.Status) {
			t.Errorf("reported %v, and the status changed from %v to %v", result.Reports, before, recorder.Status)
		}
	}
}

func TestReports(t *testing.T) {
	recorder := newRecorder()
	_, result := fixture{groupKind: absentObject, subKind: absentObject}.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "reports", len(result.Reports), 3)
	expectEqual(t, "the first", result.Reports[0].Message,
		"NonCompliant; the policy spec is valid, the OperatorGroup required by the policy was not found")

	fixture{}.enforcePolicy(t, recorder, testTime)
	for _, r := range recorder.Status.RelatedObjects {
		expectEqual(t, r.Object.Kind+" was created", r.Properties.CreatedByPolicy, r.Object.Kind == groupKind || r.Object.Kind == subKind)
	}
	_, result = fixture{subKind: "metadata: {uid: another}"}.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "a replacement was created", recorder.Status.RelatedObjects[6].Properties.CreatedByPolicy, false)
	expectEqual(t, "reports of a repeated message", len(result.Reports), 1)
	expectEqual(t, "history", len(recorder.Status.History), 4)

	fixture{csvKind: "status: {message: " + strings.Repeat("é", 40000) + "}"}.enforcePolicy(t, recorder, testTime)
	message := meta.FindStatusCondition(recorder.Status.Conditions, compliantType).Message
	expectEqual(t, "truncated", len(message) <= compliance.MaxMessageBytes && strings.HasSuffix(message, "...[truncated]"), true)
}

func TestUnknownCatalogStateClears(t *testing.T) {
	for name, fx := range map[string]fixture{"known": {}, "mustnothave": mustNotHavePolicy, "installed elsewhere": copiedInstall} {
		recorder := newRecorder()
		fixture{catalogKind: "status: null"}.enforcePolicy(t, recorder, testTime)
		fx.enforcePolicy(t, recorder, testTime)
		expectEqual(t, name, meta.IsStatusConditionFalse(recorder.Status.Conditions, catalogUnknownType), true)
	}
}

func TestIntervention(t *testing.T) {
	const none = -1
	for name, testCase := range map[string]struct {
		fixture                fixture
		after                  time.Duration
		actions                string
		scheduledAt, recheckAt time.Duration
	}{
		"waiting": {orphanedInstall, 29, "", 30, 31},
		"due":     {orphanedInstall, 31, "relink Subscription", 30, none},
		"missed":  {orphanedInstall, 41, "", 71, 72},
		"linked meanwhile": {orphanedInstall.withOverlay(fixture{subKind: "status: {currentCSV: op.v1}"}),
			31, "", 30, none},
		"CSV deleted": {orphanedInstall.withOverlay(fixture{csvKind: absentObject}), 31, "", 30, none},
		"CSV a copy": {orphanedInstall.withOverlay(fixture{csvKind: "metadata: {labels: {olm.copiedFrom: x}}"}),
			31, "", 30, none},
		"failure cleared within the window": {fixture{}, 31, "", 30, 41},
		"failure cleared after the window":  {fixture{}, 41, "", none, none},
		"informing":                         {orphanedInstall.withOverlay(informPolicy), 31, "", none, none},
		"mismatched": {orphanedInstall.withOverlay(newSpecPatch("subscription: {channel: b}")), 31,
			"update Subscription", none, none},
	} {
		recorder := newRecorder()
		orphanedInstall.enforcePolicy(t, recorder, testTime)
		decision, _ := testCase.fixture.enforcePolicy(t, recorder, testTime.Add(testCase.after*time.Second))
		toSeconds := func(at time.Time) time.Duration {
			if at.IsZero() {
				return none
			}
			return at.Sub(testTime) / time.Second
		}
		expectEqual(t, name+": actions", formatActions(decision.Actions()), testCase.actions)
		expectEqual(t, name+": scheduled time", toSeconds(dereferenceOrZero(recorder.Status.SubscriptionInterventionTime).Time),
			testCase.scheduledAt)
		expectEqual(t, name+": recheck time", toSeconds(decision.RecheckAt), testCase.recheckAt)
	}
}

// With several catalogs, the package server returns the PackageManifest of any one.
func TestPackageManifestOfAnotherCatalogIsIgnored(t *testing.T) {
	const warnings = "status: {deprecation: {message: Old.}, channels: [{name: stable-1.2, entries: []}, {name: stable-1.3}]}"
	strict := automaticApproval.withOverlay(
		newSpecPatch("complianceConfig: {deprecationsPresent: NonCompliant, minorChannelUpgradeAvailable: NonCompliant}"))
	for _, policy := range []fixture{automaticApproval, strict} {
		for _, catalog := range []string{"catalogSource: other", "catalogSourceNamespace: other"} {
			for own, other := range map[string]string{"": warnings, warnings: ""} {
				recorder := newRecorder()
				policy.withOverlay(fixture{manifestKind: own}).enforcePolicy(t, recorder, testTime)
				before := recorder.Status
				_, result := policy.withOverlay(fixture{manifestKind: other}).
					withOverlay(fixture{manifestKind: "status: {" + catalog + "}"}).enforcePolicy(t, recorder, testTime)
				if result.Reports != nil || !reflect.DeepEqual(before, recorder.Status) {
					t.Errorf("%s: reported %v", catalog, result.Reports)
				}
			}
		}
	}

	otherCatalog := fixture{manifestKind: warnings}.withOverlay(fixture{manifestKind: "status: {catalogSource: other}"})
	checkCondition(t, strict.withOverlay(otherCatalog), deprecationType,
		"Unknown PackageManifestNotFound: deprecations could not be determined because the PackageManifest is that of another catalog",
		"", "", "")
	checkCondition(t, strict.withOverlay(otherCatalog), minorChannelType, "True Skipped", "", "", "")
	checkCondition(t, otherCatalog, deprecationType, "", "", "", "")
}

func TestMergeStoredStatusOfAnotherAgent(t *testing.T) {
	own, other := newRecorder(), newRecorder()
	fixture{}.enforcePolicy(t, own, testTime)
	fixture{subKind: absentObject, csvKind: absentObject}.enforcePolicy(t, other, testTime)
	expectEqual(t, "rescheduled", own.MergeStoredStatus(other.Status), false)
	before := own.Status
	_, result := fixture{}.enforcePolicy(t, own, testTime)
	expectEqual(t, "unchanged", result.Reports == nil && reflect.DeepEqual(before, own.Status), true)
	expectEqual(t, "created by the other agent", getCreatedUIDs(own.Status.RelatedObjects).Has("uid-"+subKind), true)

	own.ForceNextReport()
	_, result = fixture{}.enforcePolicy(t, own, testTime)
	expectEqual(t, "reports", len(result.Reports), 1)
	expectEqual(t, "history", len(own.Status.History), len(other.Status.History)+1)
}

func TestAFailedWriteIsReportedOnce(t *testing.T) {
	fx, recorder := pendingUpgrade.withOverlay(newSpecPatch("upgradeApproval: Automatic, versions: [op.v1, op.v2]")), newRecorder()
	recorder.Record(fx.makeDecision(t, recorder, testTime), nil)
	for attempt, reports := range []int{1, 0} {
		result := recorder.Record(fx.makeDecision(t, recorder, testTime), func(Action) (*objects.Object, error) {
			return nil, fmt.Errorf("rejection %d", attempt)
		})
		expectEqual(t, "condition", formatCondition(recorder.Status, enforcementType),
			fmt.Sprint("True WriteFailed: could not approve the InstallPlan: rejection ", attempt))
		expectEqual(t, "reports", len(result.Reports), reports)
	}
	fx.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "afterwards", formatCondition(recorder.Status, enforcementType), "")
}

func TestExistingInstallationKeepsRelatedObjects(t *testing.T) {
	recorder := newRecorder()
	fixture{groupKind: absentObject, subKind: absentObject}.enforcePolicy(t, recorder, testTime)
	fixture{}.enforcePolicy(t, recorder, testTime)
	copiedInstall.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "the group was created", getCreatedUIDs(recorder.Status.RelatedObjects).Has("uid-"+groupKind), true)
	expectEqual(t, "Subscription", formatRelated(recorder.Status, subKind), "op Compliant: K8s deletion success")
	expectEqual(t, "Deployments", formatRelated(recorder.Status, deploymentKind), "")

	copiedInstall.withOverlay(fixture{subKind: absentObject, "flag": "flagged"}).
		withOverlay(newSpecPatch("subscription: {namespace: null}")).enforcePolicy(t, recorder, testTime)
	expectEqual(t, "the previous namespace is kept", recorder.Status.ResolvedSubscriptionLabel, "op.ns")
}

func TestDeprecationsWithoutACSV(t *testing.T) {
	strict, recorder := newSpecPatch("complianceConfig: {deprecationsPresent: NonCompliant}"), newRecorder()
	uninstalled := strict.withOverlay(fixture{subKind: "status: null"})
	strict.withOverlay(fixture{
		manifestKind: "status: {channels: [{name: stable-1.2, entries: [{name: op.v1, deprecation: {message: Old.}}]}]}",
	}).enforcePolicy(t, recorder, testTime)
	uninstalled.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "unchanged", formatCondition(recorder.Status, deprecationType),
		"False BundleDeprecated: the requested op.v1 Bundle was deprecated. Old.")

	recorder = newRecorder()
	uninstalled.withOverlay(fixture{manifestKind: absentObject}).enforcePolicy(t, recorder, testTime)
	uninstalled.enforcePolicy(t, recorder, testTime)
	expectEqual(t, "Unknown is cleared", meta.IsStatusConditionTrue(recorder.Status.Conditions, deprecationType), true)
}
