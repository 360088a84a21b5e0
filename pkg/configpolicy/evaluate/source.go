package evaluate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/labelselector"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// templateSource loads a policy's templates from object-templates or object-templates-raw.
type templateSource struct {
	keys, lookups  objects.View
	stale, loading atomic.Bool

	decryption      *render.Decryption
	raw             *render.Template
	recordedLookups lookupSet
}

func (s *templateSource) open(e *Evaluation) {
	onChange := func(objects.Change) { e.markDirty(func() { s.stale.Store(true) }) }
	s.keys, s.lookups = e.cluster.Keys.View(onChange), e.objects.View(onChange)
	s.stale.Store(true)
}

func (s *templateSource) close() {
	s.keys.Close()
	s.lookups.Close()
	s.stale.Store(true)
}

func (e *Evaluation) refreshTemplates(ctx context.Context, options RunOptions) {
	s := &e.source
	reload := options.Retry && e.evalErr != nil || options.Poll && s.raw != nil && s.raw.Dependencies().Volatile
	if !s.stale.Load() && !reload {
		return
	}
	s.loading.Store(true)
	defer s.loading.Store(false)
	s.stale.Store(false)
	templates, evalErr := e.loadTemplates(ctx)
	s.keys.ReleaseUnused()
	s.lookups.ReleaseUnused()
	if evalErr != nil || e.evalErr != nil {
		e.revision++
	}
	e.evalErr = evalErr
	e.setTemplates(templates)
}

func (e *Evaluation) loadTemplates(ctx context.Context) ([]*Template, *EvaluationError) {
	spec, s := &e.policy.Spec, &e.source
	if spec.RemediationAction == "" {
		return nil, &EvaluationError{Reason: NoRemediationAction}
	}
	enabled := !v1.TemplatesDisabled(e.policy.Annotations)
	if enabled {
		decryption, err := render.LoadDecryption(ctx, s.keys, e.policy.Namespace, e.policy.Annotations[v1.EncryptionIVAnnotation])
		if err != nil {
			return nil, &EvaluationError{InvalidEncryption, err}
		}
		if !reflect.DeepEqual(decryption, s.decryption) {
			// Values are decrypted when a template is compiled.
			s.decryption, s.raw = decryption, nil
			e.setTemplates(nil)
		}
	}
	if spec.ObjectTemplatesRaw != "" {
		return e.loadRawTemplates(ctx, enabled && render.IsTemplate(spec.ObjectTemplatesRaw))
	}
	if e.templates != nil {
		return e.templates, nil
	}
	templates := make([]*Template, len(spec.ObjectTemplates))
	for i, item := range spec.ObjectTemplates {
		templates[i] = compileTemplate(e, item, e.options.Secrets, enabled)
	}
	return templates, nil
}

func (e *Evaluation) renderOptions() render.Options {
	return render.Options{Decryption: e.source.decryption, Secrets: e.options.Secrets}
}

func (e *Evaluation) loadRawTemplates(ctx context.Context, templated bool) ([]*Template, *EvaluationError) {
	text, s := e.policy.Spec.ObjectTemplatesRaw, &e.source
	if !templated {
		value, err := render.ParseRaw(text)
		if err != nil {
			return nil, newRedactedError(RenderFailed, err, e.options.Secrets)
		}
		return e.compileRawTemplates(value, e.options.Secrets, InvalidRawText)
	}
	if s.raw == nil {
		var err error
		s.raw, err = e.cluster.Engine.CompileRaw(text, e.renderOptions())
		if err != nil {
			return nil, &EvaluationError{RenderFailed, err}
		}
	}
	output, err := s.raw.Render(ctx, e.recordLookups(s.lookups, &s.recordedLookups), render.Target{})
	if err != nil {
		return nil, &EvaluationError{RenderFailed, err}
	}
	return e.compileRawTemplates(output.Value, redact.Union(output.Secrets, e.options.Secrets), InvalidRawOutput)
}

// compileRawTemplates compiles the items of object-templates-raw. An item that is equal to one in the
// previous rendering reuses its Template and results, even if its index changed.
func (e *Evaluation) compileRawTemplates(value any, secrets *redact.Set, reason Reason) ([]*Template, *EvaluationError) {
	items, isList := value.([]any)
	if !isList && value != nil {
		// Decode only to produce the encoding/json type error, whose text is part of the compliance message.
		encoded, _ := json.Marshal(value)
		return nil, newRedactedError(reason, json.Unmarshal(encoded, new([]*v1.ObjectTemplate)), secrets)
	}
	existing := make(map[string]*Template, len(e.templates))
	for _, t := range e.templates {
		if t.secrets.IsSensitive() == secrets.IsSensitive() {
			existing[t.rawText] = t
		}
	}
	templates := make([]*Template, len(items))
	for i, item := range items {
		encoded, err := json.Marshal(item)
		if err != nil {
			return nil, newRedactedError(reason, err, secrets)
		}
		t := existing[string(encoded)]
		delete(existing, string(encoded))
		if t == nil {
			spec, err := decodeRawItem(encoded)
			if err != nil {
				return nil, newRedactedError(reason, fmt.Errorf("the object template at index %d is invalid: %w", i, err), secrets)
			}
			t = compileTemplate(e, spec, secrets, false)
			t.rawText = string(encoded)
		}
		t.secrets, templates[i] = secrets, t
	}
	return templates, nil
}

// decodeRawItem applies the CRD's validation of object-templates, so that a misspelled mustnothave is not treated as musthave.
func decodeRawItem(encoded []byte) (spec v1.ObjectTemplate, err error) {
	if err := decodeStrictly(encoded, &spec); err != nil {
		return spec, err
	}
	if err := labelselector.CheckNullFields("objectSelector", gjson.GetBytes(encoded, "objectSelector").Value()); err != nil {
		return spec, err
	}
	if len(spec.ObjectDefinition.Raw) == 0 {
		return spec, errors.New("objectDefinition is required")
	}
	return spec, errors.Join(
		validateEnum("complianceType", spec.ComplianceType.Canonical(), v1.MustHave, v1.MustOnlyHave, v1.MustNotHave),
		validateEnum("metadataComplianceType", spec.MetadataComplianceType.Canonical(), "", v1.MustHave, v1.MustOnlyHave),
		validateEnum("recordDiff", spec.RecordDiff, "", v1.RecordDiffLog, v1.RecordDiffInStatus, v1.RecordDiffNone),
		validateEnum("recreateOption", spec.RecreateOption, "", v1.RecreateNone, v1.RecreateIfRequired, v1.RecreateAlways))
}

func validateEnum[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s must be one of %q, not %q", field, slices.DeleteFunc(allowed, func(v T) bool { return v == "" }), value)
}

func newRedactedError(reason Reason, err error, secrets *redact.Set) *EvaluationError {
	return &EvaluationError{reason, errors.New(secrets.RedactText(err.Error()))}
}

// setTemplates replaces e.templates, and closes the templates that are not in the new list.
func (e *Evaluation) setTemplates(templates []*Template) {
	if slices.Equal(templates, e.templates) {
		return
	}
	kept := sets.New(templates...)
	for i, t := range templates {
		if t.Index != i {
			t.Index = i
			t.revision++
		}
	}
	for _, t := range e.templates {
		if !kept.Has(t) {
			t.close()
		}
	}
	e.templates = templates
	e.revision++
	e.targetSetRevision++
}
