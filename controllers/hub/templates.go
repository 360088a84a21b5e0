package hub

import (
	"context"
	"crypto/aes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/fleet/propagation"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// compiledTemplates holds a root's object definitions that contain hub templates, compiled once for all clusters.
type compiledTemplates struct {
	items []template
	root  *hubtemplates.RootPolicy
}

type template struct {
	index      int
	definition map[string]any
	compiled   *hubtemplates.Template
	// compileErr is set if compiled is nil.
	compileErr error
}

func (t template) usesEncryption() bool { return t.compiled != nil && t.compiled.UsesEncryption() }

// compileTemplates returns nil if root has no hub templates or disables them.
func compileTemplates(engine *render.Engine, root *objects.Object, common propagation.Replica) *compiledTemplates {
	if disabled, _ := strconv.ParseBool(root.Annotation(v1.DisableTemplatesAnnotation)); disabled {
		return nil
	}
	t := &compiledTemplates{root: hubtemplates.NewRootPolicy(root)}
	for i, definition := range common.Definitions() {
		text, _ := json.Marshal(definition) // Marshal cannot fail: definition was decoded from JSON.
		if render.HasHubTemplate(string(text)) {
			compiled, err := t.root.Compile(engine, definition)
			t.items = append(t.items, template{i, definition, compiled, err})
		}
	}
	if t.items == nil {
		return nil
	}
	return t
}

// resolution holds the results of resolveReplica other than the replica itself.
type resolution struct {
	// failures holds the redacted error of each unresolved template.
	failures []error
	secrets  *redact.Set
}

// resolveReplica resolves the hub templates of replica for cluster. An error is transient, and replica must then not be written.
func (t *compiledTemplates) resolveReplica(
	ctx context.Context, s *templateSources, cluster, stored *objects.Object, replica propagation.Replica,
) (resolution, error) {
	defer s.releaseUnused()
	var r resolution
	target := hubtemplates.Target{ClusterName: cluster.Name, GetCluster: func() (*objects.Object, error) { return cluster, nil }}
	if slices.ContainsFunc(t.items, template.usesEncryption) {
		key, err := s.getEncryptionKey(ctx, cluster.Name)
		if err != nil {
			return r, err
		}
		target.Encryption = &render.Encryption{Key: key, IV: getOrCreateIV(stored)}
		replica.Annotations[v1.EncryptionIVAnnotation] = base64.StdEncoding.EncodeToString(target.Encryption.IV)
	}
	reader, readerErr := s.getReader(ctx, t.root.ServiceAccount())

	for _, template := range t.items {
		var definition map[string]any
		var secrets *redact.Set
		err := errors.Join(readerErr, template.compileErr)
		if err == nil {
			definition, secrets, err = template.compiled.Resolve(ctx, reader, target)
		}
		_, isTransient := errors.AsType[transientError](err)
		switch {
		case ctx.Err() != nil:
			return r, ctx.Err()
		case isTransient:
			return r, errors.New(err.Error()) // Only the message is redacted, so the wrapped errors are dropped.
		case err != nil:
			r.failures = append(r.failures, err)
			replica.SetDefinition(template.index, template.definition, map[string]string{fleetv1.HubTemplatesErrorAnnotation: err.Error()})
		case template.usesEncryption():
			annotations := map[string]string{v1.EncryptionIVAnnotation: replica.Annotations[v1.EncryptionIVAnnotation]}
			replica.SetDefinition(template.index, definition, annotations)
		default:
			replica.SetDefinition(template.index, definition, nil)
		}
		r.secrets = redact.Union(r.secrets, secrets)
	}
	return r, nil
}

// getOrCreateIV reuses the initialization vector of stored if it is valid, so that the same input produces the same replica.
func getOrCreateIV(stored *objects.Object) []byte {
	if stored != nil {
		iv, err := base64.StdEncoding.DecodeString(stored.Annotation(v1.EncryptionIVAnnotation))
		if err == nil && len(iv) == aes.BlockSize {
			return iv
		}
	}
	return generateRandomBytes(aes.BlockSize)
}
