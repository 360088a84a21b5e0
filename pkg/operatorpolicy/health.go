package operatorpolicy

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func (e *evaluator) evaluateInstalledCSV() finding {
	if e.observed.csv != nil {
		return e.evaluateCSV(e.observed.csv)
	}
	f := newMissingFinding(ClusterServiceVersions, e.key())
	if len(e.observed.csvs) > 0 {
		f.related = nil
	}
	for _, csv := range e.observed.csvs {
		f.related = append(f.related, e.evaluateCSV(csv).related...)
	}
	return f
}

func (e *evaluator) evaluateCSV(csv *objects.Object) finding {
	title := "ClusterServiceVersion (" + csv.Name + ")"
	if !e.listAllowedVersions().allows(csv.Name) {
		message := title + " is not an approved version"
		return newFinding(ClusterServiceVersions, false, "UnapprovedVersion", message,
			newRelatedLive(ClusterServiceVersions, csv, false, message))
	}
	status := csv.Field("status")
	phase := status.Get("phase").Str
	reason := sanitizeReason(cmp.Or(status.Get("reason").Str, phase), "Unknown")
	return newFinding(ClusterServiceVersions, phase == phaseSucceeded, reason,
		title+" - "+cmp.Or(status.Get("message").Str, phase, "no status has been reported yet"),
		newRelatedLive(ClusterServiceVersions, csv, phase == phaseSucceeded, reason))
}

func (e *evaluator) evaluateCRDs() finding {
	if len(e.observed.crds) == 0 {
		return newNoCRDsFinding()
	}
	return newFinding(objects.CRDs, true, "RelevantCRDFound", "there are CRDs present for the operator",
		newRelatedList(objects.CRDs, e.observed.crds, true, reasonFoundAsExpected)...)
}

func (e *evaluator) evaluateDeployments() finding {
	kind := objects.Deployments
	if e.observed.csv == nil {
		return newNoDeploymentsFinding()
	}
	if len(e.observed.deployments) == 0 {
		return newFinding(kind, true, "NoExistingDeployments", "no existing operator Deployments", newNoDeploymentsFinding().related...)
	}
	tolerated, unavailableReason := e.config().DeploymentsUnavailable == v1beta1.ImpactCompliant, "Deployment Unavailable"
	if tolerated {
		unavailableReason += " (policy compliance is not impacted due to spec.complianceConfig.deploymentsUnavailable)"
	}
	var unavailable []string
	var related []v1beta1.RelatedObject
	for _, d := range e.observed.deployments {
		switch {
		case d.live == nil:
			related = append(related, newRelatedObject(kind, objects.Key{Namespace: e.Namespace(), Name: d.name}, tolerated,
				reasonShouldExist))
		case d.live.Field("status.unavailableReplicas").Int() > 0:
			related = append(related, newRelatedLive(kind, d.live, tolerated, unavailableReason))
		default:
			related = append(related, newRelatedLive(kind, d.live, true, "Deployment Available"))
			continue
		}
		unavailable = append(unavailable, d.name)
	}
	if unavailable != nil {
		return newFinding(kind, tolerated, "DeploymentsUnavailable",
			"the deployments "+joinWithCommas(unavailable)+" do not have their minimum availability", related...)
	}
	return newFinding(kind, true, "DeploymentsAvailable", "all operator Deployments have their minimum availability", related...)
}

func (e *evaluator) newCatalogKey() objects.Key {
	return objects.Key{Namespace: e.subscription.SourceNamespace, Name: e.subscription.Source}
}

func (e *evaluator) evaluateCatalog() []finding {
	tolerated := isTolerated(e.config().CatalogSourceUnhealthy)
	newCatalogFinding := func(compliant bool, reason, message, related string) finding {
		return newFinding(CatalogSources, compliant, reason, message, newRelatedObject(CatalogSources, e.newCatalogKey(), compliant, related))
	}
	var f finding
	switch catalog := e.observed.catalog; {
	case catalog == nil:
		f = newCatalogFinding(tolerated, "CatalogSourcesNotFound", "CatalogSource '"+e.subscription.Source+"' was not found",
			reasonShouldExist)
	case !catalog.Field("status.connectionState").Exists():
		const reason, message = "LastObservedUnknown", "could not determine last observed state of CatalogSource"
		return []finding{newCatalogFinding(tolerated, reason, message, "Resource found but current state is unknown"),
			newCondition(catalogUnknownType, true, reason, message)}
	case catalog.Field("status.connectionState.lastObservedState").Str == "READY":
		f = newCatalogFinding(true, "CatalogSourcesFound", "CatalogSource was found", reasonFoundAsExpected)
	default:
		f = newCatalogFinding(tolerated, "CatalogSourcesFoundUnhealthy", "CatalogSource was found but is unhealthy",
			reasonFoundAsExpected+" but is unhealthy")
	}
	return append(e.clearUnknownCatalogState("LastObservedKnown", "the state of the CatalogSource is known"), f)
}

// clearUnknownCatalogState sets the catalogUnknownType condition to False. It returns nil if the status does not have it.
func (e *evaluator) clearUnknownCatalogState(reason, message string) []finding {
	if e.findPreviousCondition(catalogUnknownType) == nil {
		return nil
	}
	return []finding{newCondition(catalogUnknownType, false, reason, message)}
}

func (e *evaluator) findPreviousCondition(conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(e.observed.previous.Conditions, conditionType)
}

// hasCurrentCondition reports whether conditionType was set for this generation of the policy.
func (e *evaluator) hasCurrentCondition(conditionType string) bool {
	condition := e.findPreviousCondition(conditionType)
	return condition != nil && condition.ObservedGeneration == e.policy.Generation
}

// evaluatePackageManifest adds the deprecation and minor channel conditions for the package, the channel and the installed CSV.
func (e *evaluator) evaluatePackageManifest(installed string) {
	switch {
	case e.manifest == nil:
		e.addFindings(e.reportUnknownDeprecation("PackageManifestNotFound", "the PackageManifest was not found")...)
		e.addFindings(newMinorChannelSkippedFinding())
	case !e.manifest.isFrom(e.newCatalogKey()):
		// If several catalogs provide a package, each read may return the PackageManifest of a different one.
		e.addFindings(e.reportUnknownDeprecation("PackageManifestNotFound", "the PackageManifest is that of another catalog")...)
		if !e.hasCurrentCondition(minorChannelType) {
			e.addFindings(newMinorChannelSkippedFinding())
		}
	default:
		channel := cmp.Or(e.subscription.Channel, e.manifest.Get("defaultChannel").Str)
		e.addFindings(e.evaluateDeprecation(channel, installed)...)
		e.addFindings(e.evaluateMinorChannels(channel))
	}
}

// reportUnknownDeprecation returns an Unknown condition, unless deprecations are tolerated or this generation already has a result.
func (e *evaluator) reportUnknownDeprecation(reason, cause string) []finding {
	if isTolerated(e.config().DeprecationsPresent) || e.hasCurrentCondition(deprecationType) {
		return nil
	}
	return []finding{newUnknownCondition(deprecationType, reason, "deprecations could not be determined because "+cause)}
}

func (e *evaluator) evaluateDeprecation(channelName, installed string) []finding {
	channel := e.manifest.findChannel(channelName)
	for _, level := range []struct {
		title, name   string
		manifestEntry gjson.Result
	}{
		{"Package", e.subscription.Name, e.manifest.Result},
		{"Channel", channelName, channel},
		{"Bundle", installed, findByName(channel.Get("entries"), installed)},
	} {
		if message := level.manifestEntry.Get("deprecation.message"); message.Exists() {
			return []finding{newCondition(deprecationType, false, level.title+"Deprecated",
				"the requested "+level.name+" "+level.title+" was deprecated. "+message.Str)}
		}
	}
	switch {
	case !e.manifest.Get("channels").IsArray():
		return e.reportUnknownDeprecation("PackageManifestIncomplete", "the PackageManifest lists no channels")
	case installed != "" && channel.Exists() && !channel.Get("entries").IsArray():
		return e.reportUnknownDeprecation("PackageManifestIncomplete", "the PackageManifest lists no entries for the channel")
	case installed == "" && !meta.IsStatusConditionPresentAndEqual(e.observed.previous.Conditions, deprecationType,
		metav1.ConditionUnknown):
		return nil // No bundle is installed, so keep the condition. Only an Unknown one is replaced.
	}
	return []finding{newCondition(deprecationType, true, "Recommended",
		"The requested package, channel, and bundle are all at the recommended versions")}
}

var getMinorChannelPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([A-Za-z-]*\d+)\.(\d{1,9})(\.x)?$`) })

// parseMinorChannel splits a channel name into its minor version and the remainder, series.
func parseMinorChannel(channel string) (series string, minor int, ok bool) {
	parts := getMinorChannelPattern().FindStringSubmatch(channel)
	if parts == nil {
		return "", 0, false
	}
	minor, _ = strconv.Atoi(parts[2])
	return parts[1] + parts[3], minor, true
}

func (e *evaluator) evaluateMinorChannels(channel string) finding {
	series, minor, versioned := parseMinorChannel(channel)
	if !versioned || !e.allowsUpgrades() {
		return newMinorChannelSkippedFinding()
	}
	newer := slices.DeleteFunc(getStrings(e.manifest.Get("channels.#.name")), func(name string) bool {
		otherSeries, otherMinor, _ := parseMinorChannel(name)
		return otherSeries != series || otherMinor <= minor
	})
	if len(newer) == 0 {
		return newCondition(minorChannelType, true, "Recommended", "the subscription is on the recommended channel")
	}
	slices.Sort(newer)
	return newCondition(minorChannelType, isTolerated(e.config().MinorChannelUpgradeAvailable), "UpgradeAvailable",
		"a newer version of the operator is available in channel(s): "+joinWithCommas(newer))
}
