// Package olm simulates the Operator Lifecycle Manager on a test cluster that has OLM's real CRDs. It runs no control
// loop: each method sends the writes of one OLM stage, in OLM's order.
package olm

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/policyagent/policy-agent/test/testenv"
)

const (
	// Catalog names the CatalogSource that provides every package.
	Catalog = "community"
	// CatalogNamespace is the namespace of Catalog.
	CatalogNamespace = "olm"

	v1alpha1 = "operators.coreos.com/v1alpha1"
)

// ListCRDFiles returns the paths of OLM's CRDs, for testenv.StartCluster.
func ListCRDFiles(t testenv.T) []string {
	dir := testenv.FindModuleDir(t, "github.com/operator-framework/api")
	files := []string{testenv.ResolveProjectPath("test", "operator", "olm", "crds", "packagemanifests.yaml")}
	for _, plural := range []string{"operatorgroups", "subscriptions", "installplans", "clusterserviceversions", "catalogsources"} {
		files = append(files, filepath.Join(dir, "crds", "operators.coreos.com_"+plural+".yaml"))
	}
	return files
}

// NewRef returns a reference to an object of one of OLM's kinds.
func NewRef(kind, namespace, name string) testenv.Ref {
	version := v1alpha1
	if kind == "OperatorGroup" {
		version = "operators.coreos.com/v1"
	}
	return testenv.Ref{APIVersion: version, Kind: kind, Namespace: namespace, Name: name}
}

// Bundle is one version of a package.
type Bundle struct {
	Package, Version string
	// Requires names the packages that it depends on.
	Requires []string
	// CRD is the name of the CRD that the bundle installs, if any, as plural.group.
	CRD string
}

// CSV is the name of the bundle's ClusterServiceVersion.
func (b Bundle) CSV() string { return b.Package + "." + b.Version }

// encodeProperties returns the bundle's properties as a quoted JSON string.
func (b Bundle) encodeProperties() string {
	const property = `{"type":%q,"value":{"packageName":%q}}`
	properties := []string{fmt.Sprintf(property, "olm.package", b.Package), `{"type":"olm.maxOpenShiftVersion","value":"4.20"}`}
	for _, name := range b.Requires {
		properties = append(properties, fmt.Sprintf(property, "olm.package.required", name))
	}
	quoted, _ := json.Marshal(`{"properties":[` + strings.Join(properties, ",") + `]}`)
	return string(quoted)
}

// Driver simulates OLM on one cluster.
type Driver struct{ cluster *testenv.Cluster }

// Start creates the CatalogSource and returns a Driver for cluster.
func Start(cluster *testenv.Cluster) Driver {
	d := Driver{cluster}
	d.SetCatalog(cluster.EnsureNamespace(CatalogNamespace), Catalog, "READY")
	return d
}

// SetCatalog creates a CatalogSource whose connection state is state. If state is empty, it has no status.
func (d Driver) SetCatalog(namespace, name, state string) {
	ref := d.createObject(NewRef("CatalogSource", namespace, name), "", "spec: {sourceType: grpc}")
	if state != "" {
		d.cluster.PatchStatus(ref, "status: {connectionState: {lastObservedState: "+state+"}}")
	}
}

// PublishPackage creates a PackageManifest with the default channel stable. status is a merge patch to its status.
func (d Driver) PublishPackage(name, status string) testenv.Ref {
	ref := d.createObject(testenv.Ref{
		APIVersion: "packages.operators.coreos.com/v1", Kind: "PackageManifest", Namespace: "default", Name: name,
	}, "",
		fmt.Sprintf(
			"status: {packageName: %s, catalogSource: %s, catalogSourceNamespace: %s, defaultChannel: stable, channels: "+
				"[{name: stable, entries: []}]}",
			name, Catalog, CatalogNamespace))
	if status != "" {
		d.cluster.Patch(ref, "status: {"+status+"}")
	}
	return ref
}

func (d Driver) createObject(ref testenv.Ref, metadata, fields string) testenv.Ref {
	return d.cluster.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, namespace: %q, %s}, %s}",
		ref.APIVersion, ref.Kind, ref.Name, ref.Namespace, metadata, fields))
}

// Subscribe creates a Subscription, as a user does, or as OLM does for a dependency.
func (d Driver) Subscribe(namespace, name, pkg string) testenv.Ref {
	return d.createObject(NewRef("Subscription", namespace, name), "",
		fmt.Sprintf("spec: {name: %s, channel: stable, source: %s, sourceNamespace: %s, installPlanApproval: Automatic}", pkg, Catalog,
			CatalogNamespace))
}

// SetSubscriptionStatus merges fields into a Subscription's status.
func (d Driver) SetSubscriptionStatus(subscription testenv.Ref, fields string) {
	d.cluster.PatchStatus(subscription, fmt.Sprintf("status: {lastUpdated: %q, %s}", time.Now().UTC().Format(time.RFC3339), fields))
}

// FailResolution sets the ResolutionFailed condition on every Subscription in namespace.
func (d Driver) FailResolution(namespace, reason, message string) {
	for _, s := range d.cluster.List(NewRef("Subscription", namespace, "")) {
		d.SetSubscriptionStatus(s.Ref(),
			fmt.Sprintf(`conditions: [{type: ResolutionFailed, status: "True", reason: %s, message: %q}]`, reason, message))
	}
}

// Plan is an InstallPlan.
type Plan struct {
	testenv.Ref
	bundles []Bundle
	// subscriptions has one for each bundle.
	subscriptions []testenv.Ref
}

// Resolve creates one InstallPlan for bundles, which needs approval if any Subscription in namespace is Manual. A
// bundle without a Subscription is a dependency, and one is created for it.
func (d Driver) Resolve(namespace string, bundles ...Bundle) Plan {
	approval, phase, byPackage := "approval: Automatic, approved: true", "Installing", map[string]testenv.Ref{}
	for _, s := range d.cluster.List(NewRef("Subscription", namespace, "")) {
		byPackage[s.Field("spec.name").Str] = s.Ref()
		if s.Field("spec.installPlanApproval").Str == "Manual" {
			approval, phase = "approval: Manual, approved: false", "RequiresApproval"
		}
	}
	generation := len(d.cluster.List(NewRef("InstallPlan", namespace, ""))) + 1
	plan := Plan{Ref: NewRef("InstallPlan", namespace, fmt.Sprint("install-", generation)), bundles: bundles}
	var csvs, lookups []string
	for _, b := range bundles {
		csvs = append(csvs, b.CSV())
		lookups = append(lookups,
			fmt.Sprintf(`{identifier: %s, path: bundle, replaces: "", catalogSourceRef: {name: %s}, properties: %s}`, b.CSV(), Catalog,
				b.encodeProperties()))
		if _, subscribed := byPackage[b.Package]; !subscribed {
			byPackage[b.Package] = d.Subscribe(namespace, b.Package+"-stable-"+Catalog+"-"+CatalogNamespace, b.Package)
		}
		plan.subscriptions = append(plan.subscriptions, byPackage[b.Package])
	}
	d.createObject(plan.Ref, "", fmt.Sprintf("spec: {%s, generation: %d, clusterServiceVersionNames: [%s]}", approval, generation,
		strings.Join(csvs, ", ")))
	d.cluster.PatchStatus(plan.Ref,
		fmt.Sprintf("status: {phase: %s, catalogSources: [%s], bundleLookups: [%s]}", phase, Catalog, strings.Join(lookups, ", ")))
	for n, b := range bundles {
		d.SetSubscriptionStatus(plan.subscriptions[n], "conditions: null, state: UpgradePending, currentCSV: "+b.CSV())
	}
	return plan
}

// SetPhase sets the status.phase of plan.
func (d Driver) SetPhase(plan Plan, phase string) {
	d.cluster.PatchStatus(plan.Ref, "status: {phase: "+phase+"}")
}

// Install waits until plan is approved, then installs its bundles and completes it.
func (d Driver) Install(plan Plan) {
	d.cluster.WaitForField(plan.Ref, "spec.approved", "true")
	d.SetPhase(plan, "Installing")
	for n, b := range plan.bundles {
		d.installBundle(b, plan.subscriptions[n])
	}
	d.SetPhase(plan, "Complete")
}

func (d Driver) createCSV(namespace string, b Bundle, metadata string) testenv.Ref {
	return d.createObject(NewRef("ClusterServiceVersion", namespace, b.CSV()),
		"annotations: {operatorframework.io/properties: "+b.encodeProperties()+"}, "+metadata,
		fmt.Sprintf("spec: {displayName: %s, install: {strategy: deployment, spec: {deployments: [{name: %[1]s, spec: %s}]}}}",
			b.Package, deploymentSpec))
}

const deploymentSpec = "{selector: {matchLabels: {app: operator}}, template: {metadata: {labels: {app: operator}}, " +
	"spec: {containers: [{name: main, image: operator}]}}}"

func (d Driver) installBundle(b Bundle, subscription testenv.Ref) {
	namespace, replaced := subscription.Namespace, d.cluster.Get(subscription).Field("status.installedCSV").Str
	key := subscription.Name + "." + namespace
	label := fmt.Sprintf(`labels: {operators.coreos.com/%s: ""}`, strings.TrimRight(key[:min(len(key), 63)], "._-"))

	csv := d.createCSV(namespace, b, "")
	d.SetSubscriptionStatus(subscription, "state: AtLatestKnown, installedCSV: "+b.CSV())
	d.cluster.Patch(csv, "metadata: {finalizers: [operators.coreos.com/csv-cleanup], "+label+"}")
	if plural, group, hasCRD := strings.Cut(b.CRD, "."); hasCRD {
		d.createObject(NewCRDRef(b.CRD), label, fmt.Sprintf(`spec: {group: %s, scope: Namespaced, names: {plural: %s, kind: Operand},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`, group, plural))
	}
	d.createObject(NewDeploymentRef(namespace, b.Package), label, "spec: "+deploymentSpec)
	d.cluster.PatchStatus(csv, "status: {phase: Succeeded, reason: InstallSucceeded, message: install strategy completed with no errors}")
	if replaced != "" {
		old := NewRef("ClusterServiceVersion", namespace, replaced)
		d.cluster.Delete(old)
		d.RemoveFinalizers(old)
	}
}

// RemoveFinalizers waits until csv is being deleted, and removes its finalizers.
func (d Driver) RemoveFinalizers(csv testenv.Ref) {
	d.cluster.WaitForField(csv, "metadata.deletionGracePeriodSeconds", "0")
	d.cluster.Patch(csv, "metadata: {finalizers: null}")
}

// CopyCSV creates in namespace to the copied CSV of an operator that runs in namespace from.
func (d Driver) CopyCSV(b Bundle, from, to string) {
	d.cluster.PatchStatus(d.createCSV(to, b, "labels: {olm.copiedFrom: "+from+"}"),
		"status: {phase: Succeeded, reason: Copied, message: The operator is running in "+from+" but is managing this namespace}")
}

// NewDeploymentRef returns a reference to the Deployment of the operator of pkg.
func NewDeploymentRef(namespace, pkg string) testenv.Ref {
	return testenv.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: namespace, Name: pkg}
}

// NewCRDRef returns a reference to the CRD called name.
func NewCRDRef(name string) testenv.Ref {
	return testenv.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: name}
}
