package evaluate

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// maxChanges is the key count above which a full list is cheaper than a get per key. It also
// bounds the keys that accumulate between the evaluations of a polling policy.
const maxChanges = 512

// changeSet holds the keys that changed since a list was last read. If allDirty is set, keys is unused.
type changeSet struct {
	allDirty bool
	keys     sets.Set[objects.Key]
}

func (c *changeSet) add(key objects.Key) {
	switch {
	case c.allDirty:
	case key == objects.Key{} || len(c.keys) >= maxChanges:
		*c = changeSet{allDirty: true}
	case c.keys == nil:
		c.keys = sets.New(key)
	default:
		c.keys.Insert(key)
	}
}

func (c *changeSet) isEmpty() bool { return !c.allDirty && len(c.keys) == 0 }

func (e *Evaluation) takeChanges(c *changeSet) changeSet {
	e.mu.Lock()
	defer e.mu.Unlock()
	changes := *c
	*c = changeSet{}
	return changes
}

// objectChange has a nil object if the object was deleted or no longer matches the selector.
type objectChange struct {
	key    objects.Key
	object *objects.Object
}

// readObjects returns the current version of each changed object, or the full list if c.allDirty is set.
func (c *changeSet) readObjects(ctx context.Context, view objects.View, resource objects.Resource, namespace string,
	selector labels.Selector,
) ([]objectChange, error) {
	if c.allDirty {
		list, err := view.List(ctx, resource, namespace, selector)
		view.ReleaseUnused()
		result := make([]objectChange, len(list))
		for i, object := range list {
			result[i] = objectChange{object.Key, object}
		}
		return result, err
	}
	result, removed := make([]objectChange, 0, len(c.keys)), false
	for key := range c.keys {
		object, err := view.Get(ctx, resource, key)
		if err != nil {
			return nil, err
		}
		object = filterBySelector(object, selector)
		result, removed = append(result, objectChange{key, object}), removed || object == nil
	}
	if removed && selector != nil && !selector.Empty() {
		// List again so that the view releases the per-key subscriptions of objects that no longer match selector.
		_, err := view.List(ctx, resource, namespace, selector)
		view.ReleaseUnused()
		return result, err
	}
	return result, nil
}

func filterBySelector(object *objects.Object, selector labels.Selector) *objects.Object {
	if object == nil || selector == nil || selector.Empty() || selector.Matches(object.Labels()) {
		return object
	}
	return nil
}
