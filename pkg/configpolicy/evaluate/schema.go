package evaluate

import (
	"context"
	"sync"

	"k8s.io/utils/lru"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// schemaCache holds parsed CRD schemas, so that policies for the same kind share one.
type schemaCache struct {
	once    sync.Once
	entries *lru.Cache
}

type schemaKey struct {
	crd     *objects.Object
	version string
}

func (c *schemaCache) get(crd *objects.Object, version string) *compare.Schema {
	c.once.Do(func() { c.entries = lru.New(16) })
	key := schemaKey{crd, version}
	if schema, found := c.entries.Get(key); found {
		return schema.(*compare.Schema)
	}
	schema := compare.NewSchemaFromCRD(crd.Content(), version)
	c.entries.Add(key, schema)
	return schema
}

// getSchema returns the kind's schema if comparing definition requires it. It returns nil
// for a kind without a CRD, and if reading CRDs is forbidden.
func (t *Template) getSchema(ctx context.Context, definition *compare.Definition) (*compare.Schema, error) {
	if builtin := compare.GetBuiltinSchema(t.Resource.GroupVersionKind); builtin != nil || !definition.UsesSchema() {
		return builtin, nil
	}
	return t.loadCustomSchema(ctx)
}

func (t *Template) loadCustomSchema(ctx context.Context) (*compare.Schema, error) {
	t.schemaMu.Lock()
	defer t.schemaMu.Unlock()
	if !t.schemaLoaded {
		crd, err := t.fetchCRD(ctx)
		if err != nil {
			return nil, err
		}
		if crd != nil {
			t.schema = t.evaluation.cluster.schemas.get(crd, t.Resource.Version)
		}
		t.schemaLoaded = true
	}
	return t.schema, nil
}
