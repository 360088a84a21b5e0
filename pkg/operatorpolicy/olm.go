package operatorpolicy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	olmGroup        = "operators.coreos.com"
	copiedFromLabel = "olm.copiedFrom"
	phaseSucceeded  = "Succeeded"
)

// The API resources of OLM.
var (
	OperatorGroups         = objects.NewResource(olmGroup+"/v1", "OperatorGroup", "operatorgroups", true)
	Subscriptions          = objects.NewResource(olmGroup+"/v1alpha1", "Subscription", "subscriptions", true)
	InstallPlans           = objects.NewResource(olmGroup+"/v1alpha1", "InstallPlan", "installplans", true)
	ClusterServiceVersions = objects.NewResource(olmGroup+"/v1alpha1", "ClusterServiceVersion", "clusterserviceversions", true)
	CatalogSources         = objects.NewResource(olmGroup+"/v1alpha1", "CatalogSource", "catalogsources", true)
	// PackageManifests are computed for each request and cannot be watched. They are only read by name.
	PackageManifests = markUnwatchable(objects.NewResource("packages."+olmGroup+"/v1", "PackageManifest", "packagemanifests", true))
)

func markUnwatchable(resource objects.Resource) objects.Resource {
	resource.Watchable = false
	return resource
}

// Resources lists the kinds that an evaluation reads, excluding template lookups.
func Resources() []objects.Resource {
	return []objects.Resource{
		OperatorGroups, Subscriptions, InstallPlans, ClusterServiceVersions, CatalogSources, PackageManifests,
		objects.Namespaces, objects.Deployments, objects.CRDs,
	}
}

// buildOperatorKey returns the name part of the label that OLM sets on every object that it installs for subscription.
func buildOperatorKey(subscription objects.Key) string {
	key := subscription.Name + "." + subscription.Namespace
	return strings.TrimRight(key[:min(len(key), content.LabelValueMaxLength)], "._-")
}

func buildOperatorLabel(subscription objects.Key) string {
	return olmGroup + "/" + buildOperatorKey(subscription)
}

// hasOperatorLabel reports whether OLM installed o for a Subscription called name, in any namespace.
func hasOperatorLabel(name string, o *objects.Object) bool {
	for label := range o.Labels() {
		// A truncated key may consist of the name alone.
		if strings.HasPrefix(label+".", olmGroup+"/"+name+".") {
			return true
		}
	}
	return false
}

func getStrings(list gjson.Result) (values []string) {
	for _, item := range list.Array() {
		values = append(values, item.Str)
	}
	return values
}

type subscription struct {
	*objects.Object
	currentCSV, installedCSV string
	// managingPolicy is the policy that the Subscription's managed annotation names.
	managingPolicy string
	failure        *resolutionFailure
}

type resolutionFailure struct {
	reason, message string
	since           time.Time
}

func parseSubscription(o *objects.Object) *subscription {
	if o == nil {
		return nil
	}
	status := o.Field("status")
	s := &subscription{
		Object: o, currentCSV: status.Get("currentCSV").Str, installedCSV: status.Get("installedCSV").Str,
		managingPolicy: o.Annotation(v1beta1.ManagedMetadataKey),
	}
	if c := status.Get(`conditions.#(type=="ResolutionFailed")`); c.Get("status").Str == "True" {
		s.failure = &resolutionFailure{c.Get("reason").Str, c.Get("message").Str, c.Get("lastTransitionTime").Time()}
	}
	return s
}

type installPlan struct {
	*objects.Object
	csvs  []string
	phase string
}

// The phases of an InstallPlan.
const (
	phaseRequiresApproval = "RequiresApproval"
	phaseInstalling       = "Installing"
	phaseComplete         = "Complete"
	phaseFailed           = "Failed"
)

// findRelevantPlan returns the InstallPlan of s, or nil. An active plan for the current CSV is preferred, then the
// highest generation.
func findRelevantPlan(plans []*objects.Object, s *subscription) (chosen *installPlan) {
	var chosenIsActive bool
	var chosenGeneration int64
	for _, o := range plans {
		spec := o.Field("spec")
		csvs := getStrings(spec.Get("clusterServiceVersionNames"))
		listsCSV := func(name string) bool { return name != "" && slices.Contains(csvs, name) }
		if !listsCSV(s.currentCSV) && !listsCSV(s.installedCSV) {
			continue
		}
		phase, generation := o.Field("status.phase").Str, spec.Get("generation")
		isActive := listsCSV(s.currentCSV) && (phase == phaseInstalling || phase == phaseComplete)
		if !isActive && !generation.Exists() {
			continue
		}
		if chosen == nil || isActive && !chosenIsActive || isActive == chosenIsActive && generation.Int() > chosenGeneration {
			chosen = &installPlan{o, csvs, phase}
			chosenIsActive = isActive
			chosenGeneration = generation.Int()
		}
	}
	return chosen
}

// hasFailedFor reports whether a failed plan failed in a step of csv, rather than of another CSV that shares the plan.
func (p *installPlan) hasFailedFor(csv string) bool {
	return len(p.csvs) == 1 || slices.ContainsFunc(p.Field("status.plan").Array(), func(step gjson.Result) bool {
		status := step.Get("status").Str
		return step.Get("resolving").Str == csv && status != "Created" && status != "Present"
	})
}

// parsePackageNames returns the package names of the bundle properties of type propertyType.
func parsePackageNames(properties, propertyType string) []string {
	return getStrings(gjson.Get(properties, `properties.#(type=="`+propertyType+`")#.value.packageName`))
}

// addDependencies returns csvs and the plan's CSVs that they require, directly or transitively.
func (p *installPlan) addDependencies(csvs []string) []string {
	providers, requires := map[string][]string{}, map[string][]string{}
	for _, lookup := range p.Field("status.bundleLookups").Array() {
		csv, properties := lookup.Get("identifier").Str, lookup.Get("properties").Str
		requires[csv] = parsePackageNames(properties, "olm.package.required")
		for _, name := range parsePackageNames(properties, "olm.package") {
			providers[name] = append(providers[name], csv)
		}
	}
	for position := 0; position < len(csvs); position++ {
		for _, name := range requires[csvs[position]] {
			csvs = append(csvs, providers[name]...)
			delete(providers, name) // Packages may require each other.
		}
	}
	return csvs
}

// getCSVPackages returns the packages in csv's properties annotation. It is empty if there is no such annotation.
func getCSVPackages(csv *objects.Object) []string {
	return parsePackageNames(csv.Annotation("operatorframework.io/properties"), "olm.package")
}

// packageManifest is the status of a PackageManifest.
type packageManifest struct{ gjson.Result }

// isFrom is false only if the manifest names another catalog.
func (m *packageManifest) isFrom(catalog objects.Key) bool {
	return cmp.Or(m.Get("catalogSource").Str, catalog.Name) == catalog.Name &&
		cmp.Or(m.Get("catalogSourceNamespace").Str, catalog.Namespace) == catalog.Namespace
}

func (m *packageManifest) findChannel(name string) gjson.Result {
	return findByName(m.Get("channels"), name)
}

// selectChannel returns the channel least likely to upgrade csvs: one whose currentCSV is among them, else one that
// lists one of them. The default channel breaks ties and is the fallback. It returns "" if there is no default
// channel.
func (m *packageManifest) selectChannel(csvs []*objects.Object) string {
	defaultChannel := m.Get("defaultChannel").Str
	if defaultChannel == "" {
		return ""
	}
	channels := append([]gjson.Result{m.findChannel(defaultChannel)}, m.Get("channels").Array()...)
	for _, path := range []string{"currentCSV", "entries.#.name"} {
		for _, channel := range channels {
			isListed := func(csv *objects.Object) bool { return slices.Contains(getStrings(channel.Get(path)), csv.Name) }
			if slices.ContainsFunc(csvs, isListed) {
				return channel.Get("name").Str
			}
		}
	}
	return defaultChannel
}

// findByName returns the item of list called name. A gjson query would interpret special characters in name.
func findByName(list gjson.Result, name string) gjson.Result {
	for _, item := range list.ForEach {
		if item.Get("name").Str == name {
			return item
		}
	}
	return gjson.Result{}
}
