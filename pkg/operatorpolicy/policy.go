package operatorpolicy

import (
	"bytes"
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/api/v1beta1"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// Policy is one generation of an OperatorPolicy, with its templates compiled.
type Policy struct {
	source                        *v1beta1.OperatorPolicy
	secrets                       *redact.Set
	compileErr                    error
	versions, subscription, group section
}

// section is a part of the spec that is rendered on its own.
type section struct {
	content  map[string]any
	template *render.Template
	err      error
}

// Compile compiles source, whose hub templates must be resolved. secrets holds the sensitive values that they read, and may be nil.
func Compile(source *v1beta1.OperatorPolicy, engine *render.Engine, secrets *redact.Set) *Policy {
	compileSection := func(text []byte) (s section) {
		if len(text) == 0 {
			return s
		}
		s.err = utiljson.Unmarshal(text, &s.content)
		if s.err == nil && bytes.Contains(text, []byte("{{")) && !v1.TemplatesDisabled(source.Annotations) {
			s.template, s.err = engine.CompileObject(s.content, render.Options{Secrets: secrets, NoSkip: true})
		}
		return s
	}
	versions, _ := json.Marshal(map[string][]string{"versions": source.Spec.Versions})
	p := &Policy{
		source: source, secrets: secrets, versions: compileSection(versions), subscription: compileSection(source.Spec.Subscription.Raw),
	}
	if group := source.Spec.OperatorGroup; group != nil {
		p.group = compileSection(group.Raw)
	}
	return p
}

// NewFailedPolicy returns a Policy that only reports cause, such as a hub template error. cause must already be redacted.
func NewFailedPolicy(source *v1beta1.OperatorPolicy, cause error) *Policy {
	return &Policy{source: source, compileErr: cause}
}
