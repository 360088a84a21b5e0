package operatorpolicy

import (
	"strings"
	"testing"
	"time"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

const (
	groupKind      = "OperatorGroup"
	subKind        = "Subscription"
	planKind       = "InstallPlan"
	csvKind        = "ClusterServiceVersion"
	crdKind        = "CustomResourceDefinition"
	deploymentKind = "Deployment"
	catalogKind    = "CatalogSource"
	manifestKind   = "PackageManifest"

	upgradePending = "InstallPlanRequiresApproval: an InstallPlan to update to [op.v2] is available for approval"
	noPendingPlans = "True NoInstallPlansRequiringApproval: no InstallPlans requiring approval were found"
	subMatches     = "True SubscriptionMatches: the Subscription matches what is required by the policy"
)

var (
	mustNotHavePolicy = newSpecPatch("complianceType: mustnothave")
	informPolicy      = newSpecPatch("remediationAction: inform")
	automaticApproval = newSpecPatch("upgradeApproval: Automatic").withOverlay(fixture{subKind: "spec: {installPlanApproval: Automatic}"})
	pendingUpgrade    = fixture{subKind: "status: {currentCSV: op.v2}",
		planKind +
			"+": "metadata: {name: next}, spec: {generation: 2, clusterServiceVersionNames: [op.v2]}, status: {phase: RequiresApproval}"}
	copiedInstall = fixture{csvKind: `metadata: {labels: {operators.coreos.com/op.ns: null, olm.copiedFrom: global},
		annotations: {operatorframework.io/properties: '{"properties": [{"type": "olm.package", "value": {"packageName": "op"}}]}'}}`}
	orphanedInstall = newResolutionFailure(reasonUnsatisfiable,
		"subscription op exists, clusterserviceversion op.v1 exists and is not referenced by a subscription").
		withOverlay(fixture{subKind: "status: {currentCSV: null, installedCSV: null}"})
)

func newResolutionFailure(reason, message string) fixture {
	return fixture{
		subKind: `status: {conditions: [{type: ResolutionFailed, status: "True", reason: "` + reason + `", message: "` + message + `"}]}`,
	}
}

// Each case checks one kind or one condition type: its state before the actions and, if there are any for that kind, after them.
func TestConditions(t *testing.T) {
	for name, testCase := range map[string]struct {
		fixture                                     fixture
		subject, condition, related, actions, after string
	}{
		"no namespace": {fixture{"Namespace": absentObject, groupKind: absentObject, subKind: absentObject}, validType,
			"False InvalidPolicySpec: the operator namespace ('ns') does not exist", "",
			"create Namespace, create OperatorGroup, create Subscription", ""},
		"no group": {fixture{groupKind: absentObject}, groupKind,
			"False OperatorGroupMissing: the OperatorGroup required by the policy was not found", "- NonCompliant: " + reasonShouldExist,
			"create OperatorGroup", "True OperatorGroupCreated: the OperatorGroup required by the policy was created"},
		"default group": {fixture{}, groupKind, "True OperatorGroupMatches: the OperatorGroup matches what is required by the policy",
			"ns-x Compliant: " + reasonFoundAsExpected, "", ""},
		"preexisting group": {fixture{groupKind: "metadata: {generateName: null}"}, groupKind,
			"True PreexistingOperatorGroupFound: the policy does not specify an OperatorGroup " +
				"but one already exists in the namespace - assuming that OperatorGroup is correct",
			"ns-x Compliant: " + reasonFoundAsExpected, "", ""},
		"group of another name": {newSpecPatch("operatorGroup: {name: own}").withOverlay(fixture{subKind: absentObject}), groupKind,
			"False OperatorGroupMismatch: the OperatorGroup found on the cluster does not match the policy",
			"ns-x NonCompliant: " + reasonMismatch + "; own NonCompliant: " + reasonShouldExist, "", ""},
		"targets in another order": {newSpecPatch("operatorGroup: {name: ns-x, targetNamespaces: [a, b]}").
			withOverlay(fixture{groupKind: "spec: {targetNamespaces: [b, a]}"}), groupKind,
			"False OperatorGroupMismatch", "ns-x NonCompliant: " + reasonMismatch, "update OperatorGroup",
			"True OperatorGroupUpdated: the OperatorGroup was updated to match the policy"},
		"wider selector": {newSpecPatch("operatorGroup: {name: ns-x, selector: {matchLabels: {a: b}}}").
			withOverlay(fixture{groupKind: "spec: {selector: {matchLabels: {a: b, c: d}}}"}), groupKind,
			"False OperatorGroupMismatch", "", "update OperatorGroup", ""},
		"unspecified targets": {newSpecPatch("operatorGroup: {name: ns-x, staticProvidedAPIs: false}").
			withOverlay(fixture{groupKind: "spec: {targetNamespaces: [a]}"}), groupKind, "True OperatorGroupMatches", "", "", ""},
		"two groups": {fixture{groupKind + "+": "metadata: {name: z}", subKind: "spec: {installPlanApproval: Automatic}"}, groupKind,
			"False TooManyOperatorGroups: there is more than one OperatorGroup in the namespace", "", "update Subscription", ""},

		"no subscription": {fixture{subKind: absentObject}, subKind,
			"False SubscriptionMissing: the Subscription required by the policy was not found", "op NonCompliant: " + reasonShouldExist,
			"create Subscription", "True SubscriptionCreated"},
		"no managed label": {fixture{subKind: "metadata: {labels: null}"}, subKind, "False SubscriptionMismatch", "",
			"update Subscription", "True SubscriptionUpdated"},
		"no managed annotation, inform": {informPolicy.withOverlay(fixture{
			subKind: "metadata: {annotations: null}, spec: {installPlanApproval: Automatic}",
		}), subKind, subMatches, "", "", ""},
		"versions need Manual": {automaticApproval.withOverlay(newSpecPatch("versions: [op.v1]")), subKind,
			"False SubscriptionMismatch", "", "update Subscription", ""},
		"equal quantities": {newSpecPatch("subscription: {config: {resources: {limits: {cpu: 1}}}}").
			withOverlay(fixture{subKind: "spec: {config: {resources: {limits: {cpu: 1000m}}}}"}), subKind, subMatches, "", "", ""},
		"empty config": {newSpecPatch("subscription: {config: {}}").
			withOverlay(fixture{subKind: "spec: {config: {nodeSelector: {a: b}}}"}), subKind, subMatches, "", "", ""},
		"new default channel and catalog": {fixture{manifestKind: "status: {defaultChannel: stable-2.0, catalogSource: other}"}, subKind,
			subMatches, "", "", ""},
		"no manifest": {fixture{manifestKind: absentObject}, subKind, subMatches, "", "", ""},
		"named in the failure": {newResolutionFailure(reasonUnsatisfiable, "in package ns/op: none"), subKind,
			"False ConstraintsNotSatisfiable: constraints not satisfiable: refer to the Subscription for more details",
			"op NonCompliant: " + reasonUnsatisfiable, "", ""},
		"another is named in the failure": {newResolutionFailure(reasonUnsatisfiable, "subscription op-b exists"), subKind,
			subMatches, "", "", ""},
		"other failure": {newResolutionFailure("ErrorPreventedResolution", "no catalog"), subKind,
			"False ErrorPreventedResolution: no catalog", "", "", ""},
		"invalid reason": {newResolutionFailure("no good", "no catalog"), subKind, "False ResolutionFailed: no catalog", "", "", ""},

		"no plan": {fixture{planKind: "spec: {clusterServiceVersionNames: [other]}"}, planKind,
			"True NoInstallPlansFound: there are no relevant InstallPlans in the namespace",
			"- Compliant: There are no relevant InstallPlans in this namespace", "", ""},
		"plan without generation": {fixture{planKind: "spec: {generation: null}, status: {phase: Failed}"}, planKind,
			"True NoInstallPlansFound", "", "", ""},
		"active plan is preferred": {fixture{
			planKind + "+": "metadata: {name: next}, spec: {generation: 2}, status: {phase: Failed}",
		}, planKind, noPendingPlans, "plan Compliant: The InstallPlan is Complete", "", ""},
		"no phase": {fixture{planKind: "status: null"}, planKind, noPendingPlans,
			"plan NonCompliant: The InstallPlan is Unknown", "", ""},
		"installing": {fixture{
			planKind: "status: {phase: Installing}",
		}, planKind, "False InstallPlansInstalling: a relevant InstallPlan is actively installing",
			"plan Compliant: The InstallPlan is Installing", "", ""},
		"failed": {fixture{planKind: "status: {phase: Failed}"}, planKind,
			"False InstallPlanFailed: the current InstallPlan has failed", "plan NonCompliant: The InstallPlan is Failed", "", ""},
		"failed in own step": {fixture{
			planKind: "spec: {clusterServiceVersionNames: [op.v1, b]}, status: {phase: Failed, plan: [{resolving: op.v1, " +
				"status: Unknown}]}",
		}, planKind, "False InstallPlanFailed", "", "", ""},
		"failed in another CSV's step": {fixture{
			planKind: "spec: {clusterServiceVersionNames: [op.v1, b]}, status: {phase: Failed, plan: [{resolving: op.v1, " +
				"status: Present}, {resolving: b}]}",
		}, planKind, noPendingPlans, "", "", ""},
		"another operator's upgrade": {automaticApproval.withOverlay(fixture{planKind: "status: {phase: RequiresApproval}"}), planKind,
			noPendingPlans, "", "", ""},
		"pending upgrade": {pendingUpgrade, planKind, "True " + upgradePending,
			"next Compliant: The InstallPlan is RequiresApproval", "", ""},
		"upgrade under inform": {pendingUpgrade.withOverlay(automaticApproval).withOverlay(informPolicy), planKind,
			"True " + upgradePending, "", "", ""},
		"disallowed upgrade": {pendingUpgrade.withOverlay(newSpecPatch("upgradeApproval: Automatic, versions: [op.v1]")), planKind,
			"True " + upgradePending + " but approval for [op.v2] is required", "", "", ""},
		"allowed upgrade": {pendingUpgrade.withOverlay(newSpecPatch("upgradeApproval: Automatic, versions: [' op.v1, op.v2,', '']")),
			planKind, "True " + upgradePending, "",
			"approve InstallPlan", "True InstallPlanApproved: the InstallPlan for op.v2 was approved"},
		"first install": {pendingUpgrade.withOverlay(fixture{subKind: "status: {installedCSV: null}"}), planKind,
			"True " + upgradePending, "", "approve InstallPlan", "True InstallPlanApproved"},
		"approved already": {pendingUpgrade.withOverlay(fixture{planKind + "+": "spec: {approved: true}"}), planKind,
			"True InstallPlanApproved", "", "", ""},

		"healthy CSV": {fixture{}, csvKind, "True InstallSucceeded: ClusterServiceVersion (op.v1) - fine",
			"op.v1 Compliant: InstallSucceeded", "", ""},
		"failed CSV": {fixture{csvKind: "status: {phase: Failed, reason: ComponentUnhealthy}"}, csvKind, "False ComponentUnhealthy",
			"op.v1 NonCompliant: ComponentUnhealthy", "", ""},
		"CSV no status": {fixture{csvKind: "status: null"}, csvKind, "False Unknown", "", "", ""},
		"no CSV": {fixture{
			csvKind: absentObject,
		}, csvKind, "False ClusterServiceVersionMissing: the ClusterServiceVersion required by the policy was not found",
			"op NonCompliant: " + reasonShouldExist, "", ""},
		"not installed": {fixture{subKind: "status: null"}, csvKind, "False ClusterServiceVersionMissing",
			"op.v1 Compliant: InstallSucceeded", "", ""},
		"unapproved": {newSpecPatch("versions: [op.v2]"), csvKind,
			"False UnapprovedVersion: ClusterServiceVersion (op.v1) is not an approved version",
			"op.v1 NonCompliant: ClusterServiceVersion (op.v1) is not an approved version", "", ""},
		"copy": {copiedInstall, catalogKind,
			"False ExistingInstallation: the operator is installed in namespace global and is available via AllNamespaces mode", "",
			"delete Subscription", ""},
		"copy, unmanaged Subscription": {copiedInstall.withOverlay(fixture{
			subKind: "metadata: {annotations: null}", groupKind: absentObject,
		}), groupKind, "True ExistingInstallation", "", "", ""},
		"copy disallowed": {copiedInstall.withOverlay(newSpecPatch("versions: [op.v2]")).withOverlay(fixture{subKind: absentObject}),
			csvKind, "False UnapprovedVersion", "", "", ""},
		"copy, targeted": {copiedInstall.withOverlay(newSpecPatch("operatorGroup: {name: own, targetNamespaces: [ns]}")).
			withOverlay(fixture{groupKind: absentObject}), csvKind, "False ClusterServiceVersionMissing", "", "create OperatorGroup", ""},

		"CRDs": {fixture{}, crdKind, "True RelevantCRDFound: there are CRDs present for the operator",
			"operands.example.com Compliant: " + reasonFoundAsExpected, "", ""},
		"no CRDs": {fixture{
			crdKind: "metadata: {labels: null}",
		}, crdKind, "True RelevantCRDNotFound: no CRDs were found for the operator",
			"- Inapplicable: No relevant CustomResourceDefinitions found", "", ""},
		"available": {fixture{}, deploymentKind,
			"True DeploymentsAvailable: all operator Deployments have their minimum availability",
			"op Compliant: Deployment Available", "", ""},
		"CSV without Deployments": {fixture{csvKind: "spec: null"}, deploymentKind,
			"True NoExistingDeployments: no existing operator Deployments", "", "", ""},
		"Deployments without CSV": {fixture{csvKind: absentObject}, deploymentKind,
			"True NoRelevantDeployments: there are no relevant deployments because the ClusterServiceVersion is missing",
			"- Inapplicable: No relevant deployments found", "", ""},
		"catalog": {fixture{}, catalogKind, "False CatalogSourcesFound: CatalogSource was found",
			"cat Compliant: " + reasonFoundAsExpected, "", ""},
		"catalog without status": {fixture{catalogKind: "status: null"}, catalogUnknownType,
			"True LastObservedUnknown: could not determine last observed state of CatalogSource", "", "", ""},
		"not deprecated": {fixture{}, deprecationType,
			"True Recommended: The requested package, channel, and bundle are all at the recommended versions", "", "", ""},
		"bundle deprecated": {fixture{
			manifestKind: "status: {channels: [{name: stable-1.2, entries: [{name: op.v1, deprecation: {message: Old.}}]}]}",
		}, deprecationType,
			"False BundleDeprecated: the requested op.v1 Bundle was deprecated. Old.", "", "", ""},
		"deprecations unknown": {newSpecPatch("complianceConfig: {deprecationsPresent: NonCompliant}").
			withOverlay(fixture{manifestKind: absentObject}), deprecationType,
			"Unknown PackageManifestNotFound: deprecations could not be determined because the PackageManifest was not found", "", "", ""},
		"channel deprecated": {fixture{manifestKind: "status: {channels: [{name: stable-1.2, deprecation: {message: Old.}}]}"},
			deprecationType,
			"False ChannelDeprecated: the requested stable-1.2 Channel was deprecated. Old.", "", "", ""},
		"manifest without channels": {newSpecPatch("complianceConfig: {deprecationsPresent: NonCompliant}").
			withOverlay(fixture{manifestKind: "status: {channels: null}"}), deprecationType,
			"Unknown PackageManifestIncomplete: deprecations could not be determined because the PackageManifest lists no channels", "",
			"", ""},
		"manifest without entries": {newSpecPatch("complianceConfig: {deprecationsPresent: NonCompliant}").
			withOverlay(fixture{manifestKind: "status: {channels: [{name: stable-1.2}]}"}), deprecationType,
			"Unknown PackageManifestIncomplete: deprecations could not be determined because the PackageManifest lists no " +
				"entries for the channel", "", "", ""},
		"incomplete manifest, tolerated": {fixture{manifestKind: "status: {channels: null}"}, compliantType, "True Compliant", "", "", ""},
		"channels unchecked": {fixture{}, minorChannelType, "True Skipped: skipping check for minor channel upgrades", "", "",
			""},
		"latest channel": {automaticApproval, minorChannelType, "True Recommended: the subscription is on the recommended channel", "",
			"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			checkCondition(t, testCase.fixture, testCase.subject, testCase.condition, testCase.related, testCase.actions, testCase.after)
		})
	}
}

func TestRemoval(t *testing.T) {
	const deleteExceptGroup, deleteAll = "delete Subscription, delete ClusterServiceVersion",
		"delete OperatorGroup, delete Subscription, delete ClusterServiceVersion"
	const groupKept, withFinalizer = "True OperatorGroupKept: the policy specifies to keep the OperatorGroup",
		"metadata: {finalizers: [x]}"
	deleting := fixture{csvKind: "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}"}
	for name, testCase := range map[string]struct {
		fixture                                     fixture
		subject, condition, related, actions, after string
	}{
		"present": {fixture{}, subKind, "False SubscriptionPresent: the Subscription is present",
			"op NonCompliant: " + reasonShouldNotExist, deleteAll, "True SubscriptionDeleted: the Subscription was deleted"},
		"absent": {fixture{groupKind: absentObject, subKind: absentObject, csvKind: absentObject}, csvKind,
			"True ClusterServiceVersionNotPresent: the ClusterServiceVersion is not present",
			"op Compliant: " + reasonAbsentAsExpected, "", ""},
		"two CSVs": {fixture{csvKind + "+": "metadata: {name: op.v2}", groupKind: absentObject, subKind: absentObject}, csvKind,
			"False ClusterServiceVersionPresent: the ClusterServiceVersions (op.v1, op.v2) are present", "",
			"delete ClusterServiceVersion, delete ClusterServiceVersion",
			"True ClusterServiceVersionDeleted: the ClusterServiceVersions (op.v1, op.v2) were deleted"},
		"finalizer": {fixture{csvKind: withFinalizer}, csvKind, "False ClusterServiceVersionPresent", "", deleteAll,
			"False ClusterServiceVersionDeleting: the ClusterServiceVersion (op.v1) has a deletion timestamp"},
		"deleting": {deleting, csvKind, "False ClusterServiceVersionDeleting",
			"op.v1 NonCompliant: The object is being deleted but has not been removed yet",
			"delete OperatorGroup, delete Subscription", ""},
		"deleting, inform": {deleting.withOverlay(informPolicy), csvKind, "False ClusterServiceVersionPresent", "", "", ""},
		"protected Subscription": {
			fixture{subKind: "metadata: {annotations: {policy.open-cluster-management.io/deletion-protection: 'true'}}"},
			subKind, "False SubscriptionProtected", "", "delete ClusterServiceVersion", ""},
		"CRDs kept": {fixture{}, crdKind, "True CustomResourceDefinitionKept",
			"operands.example.com : The CustomResourceDefinition is attached to a mustnothave policy, but does not need to be removed",
			deleteAll, ""},
		"CRDs deleted": {newSpecPatch("removalBehavior: {customResourceDefinitions: Delete}"), crdKind,
			"False CustomResourceDefinitionPresent", "", deleteAll + ", delete CustomResourceDefinition", ""},
		"group kept":   {newSpecPatch("removalBehavior: {operatorGroups: Keep}"), groupKind, groupKept, "", deleteExceptGroup, ""},
		"group shared": {fixture{subKind + "+": "metadata: {name: other}"}, groupKind, groupKept, "", deleteExceptGroup, ""},
		"group still used": {newSpecPatch("removalBehavior: {subscriptions: Keep, clusterServiceVersions: Keep}"), groupKind,
			groupKept, "", "", ""},
		"group owned": {fixture{groupKind: "metadata: {ownerReferences: [{name: x}]}"}, groupKind, groupKept, "",
			deleteExceptGroup, ""},
		"preexisting group": {newSpecPatch("operatorGroup: {name: own}"), groupKind, "True OperatorGroupNotPresent",
			"own Compliant: " + reasonAbsentAsExpected, deleteExceptGroup, ""},
		"two groups": {fixture{groupKind + "+": "metadata: {name: z}"}, groupKind, "False TooManyOperatorGroups", "",
			deleteExceptGroup, ""},
		"plan": {informPolicy, planKind, "True InstallPlanNotApplicable: MustNotHave policies ignore kind InstallPlan",
			"plan Compliant: " + reasonNotHandled, "", ""},
		"Deployment": {informPolicy, deploymentKind, "True DeploymentNotApplicable", "op Compliant: " + reasonNotHandled, "", ""},
		"catalog": {informPolicy.withOverlay(fixture{catalogKind: absentObject}), catalogKind,
			"False CatalogSourceNotApplicable", "cat Compliant: " + reasonAbsentAsExpected, "", ""},
		"unknown package": {newSpecPatch("subscription: {name: nothing, namespace: null}"), compliantType, "True Compliant", "", "", ""},
		"unknown namespace": {newSpecPatch("subscription: {namespace: null}").withOverlay(fixture{manifestKind: absentObject}), validType,
			"False InvalidPolicySpec: namespace is required in spec.subscription", "", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			checkCondition(t, mustNotHavePolicy.withOverlay(testCase.fixture), testCase.subject, testCase.condition, testCase.related,
				testCase.actions, testCase.after)
		})
	}
}

// checkCondition compares a condition's status and reason, and its message if the expected value has one.
func checkCondition(t *testing.T, fx fixture, subject, condition, related, actions, after string) PlanResult {
	t.Helper()
	typeName := subject
	for _, kind := range listEvaluatedKinds() {
		if kind.Kind == subject {
			typeName = getConditionType(kind)
		}
	}
	compareCondition := func(description, actual, expected string) {
		t.Helper()
		if !strings.Contains(expected, ":") {
			actual, _, _ = strings.Cut(actual, ":")
		}
		expectEqual(t, description, actual, expected)
	}
	f := fx.previewPolicy(t)
	compareCondition("condition", formatCondition(&f.Status, typeName), condition)
	expectEqual(t, "actions", formatActions(f.Actions), actions)
	if related != "" {
		expectEqual(t, "related objects", formatRelated(&f.Status, subject), related)
	}
	if after != "" {
		recorder := newRecorder()
		fx.enforcePolicy(t, recorder, time.Now())
		compareCondition("condition after enforcing", formatCondition(recorder.Status, typeName), after)
	}
	return f
}

func TestComplianceConfig(t *testing.T) {
	const unavailable = " DeploymentsUnavailable: the deployments op do not have their minimum availability"
	channels := automaticApproval.withOverlay(
		fixture{manifestKind: `status: {channels: [{name: stable-1.2, entries: []}, {name: stable-1.3}, {name: stable-1.10},
		{name: stable-1.1}, {name: stable-2.3}, {name: fast-1.3}, {name: stable-1.4.x}]}`})
	for _, testCase := range []struct {
		key                                            string
		byDefault                                      v1.ComplianceState
		fixture                                        fixture
		subject, tolerated, violated, reasonAndMessage string
	}{
		{"catalogSourceUnhealthy", v1.Compliant, fixture{catalogKind: absentObject}, catalogKind, "False", "True",
			" CatalogSourcesNotFound: CatalogSource 'cat' was not found"},
		{"catalogSourceUnhealthy", v1.Compliant, fixture{catalogKind: "status: {connectionState: {lastObservedState: IDLE}}"},
			catalogKind, "False", "True",
			" CatalogSourcesFoundUnhealthy: CatalogSource was found but is unhealthy"},
		{"catalogSourceUnhealthy", v1.Compliant, fixture{catalogKind: "status: null"}, catalogKind, "False", "True",
			" LastObservedUnknown: could not determine last observed state of CatalogSource"},
		{"deploymentsUnavailable", v1.NonCompliant, fixture{deploymentKind: "status: {unavailableReplicas: 1}"}, deploymentKind, "True",
			"False", unavailable},
		{"deploymentsUnavailable", v1.NonCompliant, fixture{deploymentKind: absentObject}, deploymentKind, "True", "False", unavailable},
		{"upgradesAvailable", v1.Compliant, pendingUpgrade, planKind, "True", "False", " " + upgradePending},
		{"deprecationsPresent", v1.Compliant, fixture{manifestKind: "status: {deprecation: {message: Old.}}"},
			deprecationType, "False", "False",
			" PackageDeprecated: the requested op Package was deprecated. Old."},
		{"minorChannelUpgradeAvailable", v1.Compliant, channels, minorChannelType, "True", "False",
			" UpgradeAvailable: a newer version of the operator is available in channel(s): stable-1.10, stable-1.3"},
	} {
		t.Run(testCase.key, func(t *testing.T) {
			expectEqual(t, "the default", testCase.fixture.previewPolicy(t).Status.Compliant, testCase.byDefault)
			for state, status := range map[v1.ComplianceState]string{
				v1.Compliant: testCase.tolerated, v1.NonCompliant: testCase.violated,
			} {
				fx := testCase.fixture.withOverlay(newSpecPatch("complianceConfig: {" + testCase.key + ": " + string(state) + "}"))
				f := checkCondition(t, fx, testCase.subject, status+testCase.reasonAndMessage, "", "", "")
				expectEqual(t, "compliance state", f.Status.Compliant, state)
				related := formatRelated(&f.Status, testCase.subject)
				_, message, _ := strings.Cut(testCase.reasonAndMessage, ": ")
				expectEqual(t, "in the message", strings.Contains(f.Messages[0], message), related != "" || state == v1.NonCompliant)
				expectEqual(t, "related object violates", strings.Contains(related, " NonCompliant: "),
					related != "" && state == v1.NonCompliant)
			}
		})
	}
}
