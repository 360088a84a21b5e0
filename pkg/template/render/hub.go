package render

import (
	"context"
	"errors"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// HubOptions configures the compilation of a hub template. To restrict lookups, wrap the Reader.
type HubOptions struct {
	// DefaultNamespace, if set, replaces an empty namespace argument.
	DefaultNamespace string
}

// HubTarget is the managed cluster that a hub rendering is for.
type HubTarget struct {
	ClusterName   string
	ClusterLabels map[string]string
	// PolicyMetadata is nil to omit that field from the context.
	PolicyMetadata map[string]any
	// Encryption enables protect, and makes fromSecret and copySecretData encrypt.
	Encryption *Encryption
}

// HubTemplate is a compiled spec with {{hub ... hub}} actions.
type HubTemplate struct {
	document *document
	options  HubOptions
}

// CompileHub compiles the hub actions in spec, and leaves all other templates unchanged.
func (e *Engine) CompileHub(spec map[string]any, o HubOptions) (*HubTemplate, error) {
	d, err := e.compileObject(spec, dialect{delimiters: hubDelimiters()}, Options{})
	if err != nil {
		return nil, err
	}
	return &HubTemplate{d, o}, nil
}

// UsesClusterLabels reports whether rendering needs the target's ClusterLabels.
func (t *HubTemplate) UsesClusterLabels() bool { return t.document.usesField("ManagedClusterLabels") }

// UsesEncryption reports whether the template calls a function that can encrypt.
func (t *HubTemplate) UsesEncryption() bool {
	return t.document.calls.HasAny("protect", "fromSecret", "copySecretData")
}

// IsVolatile reports whether two renderings of the same input may differ.
func (t *HubTemplate) IsVolatile() bool { return t.document.isVolatile() }

// Render returns the resolved spec and the secrets in it. It is safe for concurrent use.
func (t *HubTemplate) Render(ctx context.Context, r objects.Reader, target HubTarget) (map[string]any, *redact.Set, error) {
	in := input{
		reader:           r,
		publicNames:      []string{target.ClusterName},
		defaultNamespace: t.options.DefaultNamespace,
		encryption:       target.Encryption,
	}
	if target.PolicyMetadata == nil {
		in.context = struct {
			ManagedClusterName   string
			ManagedClusterLabels map[string]string
		}{target.ClusterName, target.ClusterLabels}
	} else {
		in.context = struct {
			ManagedClusterName   string
			ManagedClusterLabels map[string]string
			PolicyMetadata       map[string]any
		}{target.ClusterName, target.ClusterLabels, t.document.copyIfMutated(target.PolicyMetadata)}
	}
	out, err := t.document.render(ctx, in)
	if err != nil {
		return nil, nil, err
	}
	spec, ok := out.Value.(map[string]any)
	if !ok {
		return nil, nil, errors.New(conversionErrorPrefix + "the result is not a map")
	}
	return spec, out.Secrets, nil
}
