package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/api/fleet/v1beta1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/controller"
)

// indexRetryDelay is how long an index stays cached if any of its inputs could not be read.
const indexRetryDelay = 5 * time.Second

// bindingIndexCache reads each namespace's bindings, sets and placements once for all of its policies.
type bindingIndexCache struct {
	clock clock.WithDelayedExecution
	store *objects.Store
	// inputs is notified of every change to those kinds.
	inputs               objects.View
	disablePlacementRule bool

	mu         sync.Mutex
	namespaces map[string]*bindingIndexEntry
}

type bindingIndexEntry struct {
	get        func() (*propagation.BindingIndex, error)
	dependents sets.Set[dependent]
}

// dependent is a key to enqueue on a controller when an index is invalidated.
type dependent struct {
	controller controller.Controller
	key        objects.Key
}

func newBindingIndexCache(store *objects.Store, disablePlacementRule bool, clk clock.WithDelayedExecution) *bindingIndexCache {
	c := &bindingIndexCache{
		clock:                clk,
		store:                store,
		disablePlacementRule: disablePlacementRule,
		namespaces:           map[string]*bindingIndexEntry{},
	}
	c.inputs = store.View(func(change objects.Change) { c.invalidateIndex(change.Key.Namespace) })
	c.inputs.RegisterKeys(propagation.PlacementBindings, objects.Key{})
	c.inputs.RegisterKeys(propagation.PolicySets, objects.Key{})
	return c
}

// getIndex returns the index of namespace. The pointer stays the same until an input changes, which enqueues d.
func (c *bindingIndexCache) getIndex(ctx context.Context, namespace string, d dependent) (*propagation.BindingIndex, error) {
	c.mu.Lock()
	entry := c.namespaces[namespace]
	if entry == nil {
		entry = &bindingIndexEntry{dependents: sets.Set[dependent]{}}
		entry.get = sync.OnceValues(func() (*propagation.BindingIndex, error) { return c.buildIndex(ctx, namespace) })
		c.namespaces[namespace] = entry
	}
	entry.dependents.Insert(d)
	c.mu.Unlock()
	return entry.get()
}

// invalidateIndex removes the index of namespace, or every index if namespace is empty, and enqueues the dependents.
func (c *bindingIndexCache) invalidateIndex(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, entry := range c.namespaces {
		if namespace == "" || name == namespace {
			delete(c.namespaces, name)
			for d := range entry.dependents {
				d.controller.Add(d.key)
			}
		}
	}
}

func (c *bindingIndexCache) buildIndex(ctx context.Context, namespace string) (*propagation.BindingIndex, error) {
	view := c.store.View(nil)
	defer view.Close()
	bindings, err := c.readBindings(ctx, view, namespace)
	var specs map[string]v1beta1.PolicySetSpec
	if err == nil {
		specs, err = readSets(ctx, view, namespace)
	}
	if err != nil || slices.ContainsFunc(bindings, func(b *propagation.Binding) bool { return b.PlacementErr != nil }) {
		c.clock.AfterFunc(indexRetryDelay, func() { c.invalidateIndex(namespace) })
	}
	if err != nil {
		return nil, fmt.Errorf("reading the bindings in %s: %w", namespace, err)
	}
	return propagation.NewBindingIndex(bindings, specs), nil
}

func readSets(ctx context.Context, view objects.View, namespace string) (map[string]v1beta1.PolicySetSpec, error) {
	setObjects, err := view.List(ctx, propagation.PolicySets, namespace, nil)
	specs := map[string]v1beta1.PolicySetSpec{}
	for _, object := range setObjects {
		var set v1beta1.PolicySet
		err = errors.Join(err, object.Decode(&set))
		specs[object.Name] = set.Spec
	}
	return specs, err
}

// parseBinding decodes a PlacementBinding and returns the kind of its placement, or an error if it is invalid.
func (c *bindingIndexCache) parseBinding(object *objects.Object) (binding fleetv1.PlacementBinding, kind objects.Resource, err error) {
	err = object.Decode(&binding)
	if err == nil {
		kind, err = propagation.ValidateBinding(&binding)
	}
	if kind == propagation.PlacementRules && c.disablePlacementRule {
		err = errors.New("the hub runs with --disable-placementrule")
	}
	return binding, kind, err
}

func (c *bindingIndexCache) readBindings(
	ctx context.Context, view objects.View, namespace string,
) (bindings []*propagation.Binding, _ error) {
	bindingObjects, err := view.List(ctx, propagation.PlacementBindings, namespace, nil)
	loadPlacements := sync.OnceValues(func() (clustersByPlacement, error) { return c.readPlacements(ctx, view, namespace) })
	loadRules := sync.OnceValues(func() (clustersByPlacement, error) { return c.readRules(ctx, view, namespace) })
	for _, object := range bindingObjects {
		parsed, kind, validationErr := c.parseBinding(object)
		if validationErr != nil {
			continue
		}
		binding := &propagation.Binding{
			PlacementBinding: object.Name, Subjects: parsed.Subjects,
			Override: parsed.BindingOverrides.RemediationAction, Restricted: parsed.SubFilter == fleetv1.Restricted,
		}
		loadClusters, name := loadPlacements, &binding.Placement
		if kind == propagation.PlacementRules {
			loadClusters, name = loadRules, &binding.PlacementRule
		}
		var selected clustersByPlacement
		selected, binding.PlacementErr = loadClusters()
		if clusters, exists := selected[parsed.PlacementRef.Name]; exists {
			binding.Clusters, *name = clusters, parsed.PlacementRef.Name
		}
		bindings = append(bindings, binding)
	}
	return bindings, err
}

// clustersByPlacement maps the name of each existing placement to the clusters that it selects.
type clustersByPlacement map[string][]string

func (c *bindingIndexCache) readPlacements(ctx context.Context, view objects.View, namespace string) (clustersByPlacement, error) {
	c.inputs.RegisterKeys(propagation.Placements, objects.Key{})
	c.inputs.RegisterKeys(propagation.PlacementDecisions, objects.Key{})
	placements, err := view.List(ctx, propagation.Placements, namespace, nil)
	if err != nil {
		return nil, err
	}
	decisionObjects, err := view.List(ctx, propagation.PlacementDecisions, namespace, nil)
	decisions := map[string][]*objects.Object{}
	for _, decision := range decisionObjects {
		placement := decision.Labels()[propagation.PlacementLabel]
		decisions[placement] = append(decisions[placement], decision)
	}
	selected := clustersByPlacement{}
	for _, placement := range placements {
		selected[placement.Name] = propagation.ReadDecidedClusters(decisions[placement.Name]...)
	}
	return selected, err
}

func (c *bindingIndexCache) readRules(ctx context.Context, view objects.View, namespace string) (clustersByPlacement, error) {
	var rules []*objects.Object
	kind, err := c.inputs.Resolve(ctx, propagation.PlacementRules.GroupVersionKind)
	if err == nil {
		c.inputs.RegisterKeys(kind, objects.Key{})
		rules, err = view.List(ctx, kind, namespace, nil)
	}
	if apierror.IsUnknownKind(err) {
		return nil, nil // The CRD is optional.
	}
	selected := clustersByPlacement{}
	for _, rule := range rules {
		selected[rule.Name] = propagation.ReadDecidedClusters(rule)
	}
	return selected, err
}
