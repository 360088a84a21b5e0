// Package render resolves the Go templates in policies. A template is compiled
// once, each rendering has resource limits, and the secret values that a rendering
// reads are tracked and redacted from its errors.
package render

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// IsTemplate reports whether text needs rendering or decrypting.
func IsTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, encryptedPrefix)
}

// HasHubTemplate reports whether text contains a template for the hub to resolve.
func HasHubTemplate(text string) bool { return strings.Contains(text, "{{hub") }

// Engine compiles templates. It is safe for concurrent use.
type Engine struct {
	denylist sets.Set[string]
	clock    clock.PassiveClock
	taints   *taint.Registry
}

// NewEngine returns an engine on which the listed functions fail when called.
func NewEngine(denylist []string) *Engine {
	e := &Engine{denylist: sets.New[string](), clock: clock.RealClock{}}
	for _, name := range denylist {
		e.denylist.Insert(strings.TrimSpace(name))
	}
	return e
}

// WithTaints returns a copy of e on which a managed-cluster rendering that looks up an object in taints is sensitive.
func (e *Engine) WithTaints(taints *taint.Registry) *Engine {
	next := *e
	next.taints = taints
	return &next
}

// Options configures the compilation of a managed-cluster template.
type Options struct {
	// Decryption is nil to leave encrypted values unchanged.
	Decryption *Decryption
	// Secrets are values known to be in the source, as after a hub rendering.
	Secrets *redact.Set
	// NoSkip leaves skipObject undefined.
	NoSkip bool
}

// Dependencies describes what a template's result depends on, besides its lookups.
type Dependencies struct {
	// Object, Name and Namespace are set for the context fields that the template references.
	// Using the whole context as a value, as . or $, sets all three.
	Object, Name, Namespace bool
	// Skip means that the template may call skipObject.
	Skip bool
	// Volatile means that two renderings of the same input may differ.
	Volatile bool
	// Secret means that the template decrypts a value or calls a function that only reads Secrets.
	Secret bool
}

// Target is the object that a rendering is for.
type Target struct {
	Name, Namespace       string
	HasName, HasNamespace bool
	// Object is the live object, or nil. Rendering does not modify it.
	Object map[string]any
	// Secrets are the secret values that the other fields may contain, besides the data of a Secret.
	Secrets *redact.Set
}

// Output is the result of a rendering.
type Output struct {
	// Value is a decoded JSON value, with int64 for integers. It is nil
	// for empty output, and the caller owns it.
	Value any
	// Skipped means that the template called skipObject. Value is then nil.
	Skipped bool
	// Secrets is nil unless the rendering was sensitive.
	Secrets *redact.Set
}

// Template is a compiled object definition or raw list of object templates.
type Template struct{ *document }

// CompileObject compiles the keys and values of definition. Its errors are safe to put in a policy's status.
func (e *Engine) CompileObject(definition map[string]any, o Options) (*Template, error) {
	d, err := e.compileObject(definition, dialect{delimiters: managedDelimiters(), allowSkip: !o.NoSkip}, o)
	if err != nil {
		return nil, err
	}
	return &Template{d}, nil
}

// CompileRaw compiles YAML text without re-encoding it. Its errors are safe to put in a policy's status.
func (e *Engine) CompileRaw(text string, o Options) (*Template, error) {
	d, err := e.compileDocument(&source{text: text}, newRawSourceRedactor(text, o.Secrets), dialect{delimiters: managedDelimiters()}, o)
	if err != nil {
		return nil, err
	}
	return &Template{d}, nil
}

// Dependencies returns what the template's result depends on.
func (t *Template) Dependencies() Dependencies {
	return Dependencies{
		Object:    t.usesField("Object"),
		Name:      t.usesField("ObjectName"),
		Namespace: t.usesField("ObjectNamespace"),
		Skip:      t.calls.Has("skipObject"),
		Volatile:  t.isVolatile(),
		Secret:    t.decrypted.IsSensitive() || t.calls.HasAny("fromSecret", "copySecretData"),
	}
}

// Render resolves the template for one target, and is safe for concurrent use.
// Its errors are safe to put in a policy's status, and wrap the error of r if a read failed.
func (t *Template) Render(ctx context.Context, r objects.Reader, target Target) (Output, error) {
	publicNames := slices.DeleteFunc([]string{target.Name, target.Namespace}, func(name string) bool {
		return target.Secrets.IsSensitive() && target.Secrets.RedactName(name) != name
	})
	in := input{reader: r, taints: t.engine.taints, secrets: target.Secrets, publicNames: publicNames}
	object := map[string]any{}
	if target.HasName && target.Object != nil && t.usesField("Object") {
		object = t.copyIfMutated(stripManagedFields(target.Object))
		in.secrets = redact.Union(in.secrets, redact.FromSecret(object))
	}
	// Error messages print these struct types, so they are anonymous.
	switch {
	case target.HasName && target.HasNamespace:
		in.context = struct {
			Object          map[string]any
			ObjectNamespace string
			ObjectName      string
		}{object, target.Namespace, target.Name}
	case target.HasName:
		in.context = struct {
			Object     map[string]any
			ObjectName string
		}{object, target.Name}
	case target.HasNamespace:
		in.context = struct{ ObjectNamespace string }{target.Namespace}
	default:
		in.context = struct{}{}
	}
	return t.render(ctx, in)
}

func stripManagedFields(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	if _, has := metadata["managedFields"]; !has {
		return object
	}
	object, metadata = maps.Clone(object), maps.Clone(metadata)
	delete(metadata, "managedFields")
	object["metadata"] = metadata
	return object
}
