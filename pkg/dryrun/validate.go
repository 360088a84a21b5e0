package dryrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/deploy"
	"github.com/policyagent/policy-agent/pkg/fleet/templatesync"
	"github.com/policyagent/policy-agent/pkg/kube/crdschema"
)

var specSchemas = map[string]func() (*crdschema.Schema, error){
	configurationPolicy: newSpecSchemaLoader(deploy.ConfigurationPolicyCRD),
	operatorPolicy:      newSpecSchemaLoader(deploy.OperatorPolicyCRD),
}

func newSpecSchemaLoader(crd []byte) func() (*crdschema.Schema, error) {
	return sync.OnceValues(func() (*crdschema.Schema, error) {
		encoded, err := yaml.YAMLToJSON(crd)
		if err != nil {
			return nil, err
		}
		return crdschema.Parse(gjson.GetBytes(encoded, "spec.versions.0.schema.openAPIV3Schema.properties.spec").Raw)
	})
}

// validationError is an error for which an API server would reject a policy.
type validationError struct{ error }

// decodePolicy decodes into target. Like the API server, it rejects another version, an invalid value or an unknown field.
func (run *policyRun) decodePolicy(version schema.GroupVersion, target any) error {
	if apiVersion := run.policy.Object.Field("apiVersion").Str; apiVersion != version.String() {
		return fmt.Errorf("the apiVersion of a %s is %s, not %q", run.policy.kind(), version, apiVersion)
	}
	encoded, err := json.Marshal(run.content)
	if err != nil {
		return err
	}
	errs, err := strictjson.UnmarshalStrict(encoded, target, strictjson.DisallowUnknownFields)
	if err != nil {
		return validationError{err}
	}
	// An exported policy may have the status of another implementation.
	errs = slices.DeleteFunc(errs, func(err error) bool { return strings.HasPrefix(err.Error(), `unknown field "status.`) })
	if err := errors.Join(append(errs, run.validateSpec())...); err != nil {
		return validationError{err}
	}
	return nil
}

// validateSpec validates the spec against the CRD's schema, after removing nulls and applying defaults, as a server does.
func (run *policyRun) validateSpec() error {
	specSchema, err := specSchemas[run.policy.kind()]()
	if err != nil {
		return err
	}
	specContent, err := convertToMap(run.spec())
	if err != nil {
		return err
	}
	specContent = specSchema.WithDefaults(specContent)
	errs := specSchema.Validate(specContent, "spec")
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	// The CRD has this as a CEL rule.
	if run.policy.kind() == configurationPolicy && (specContent["object-templates"] == nil) == (specContent["object-templates-raw"] == nil) {
		errs = append(errs, errors.New("exactly one of object-templates and object-templates-raw must be set"))
	}
	return errors.Join(errs...)
}

// reportInvalidPolicy records an error in the policy itself. The hub does not validate a Policy's
// templates, so one that the managed cluster would reject is a violation, as it is on the hub.
func (run *policyRun) reportInvalidPolicy(err error) {
	cause := strings.ReplaceAll(run.secrets.RedactText(strings.ReplaceAll(err.Error(), " in body ", " ")), "\n", "; ")
	_, isValidationError := errors.AsType[validationError](err)
	if isValidationError && run.policy.Parent != nil && !run.Render {
		run.rejected, run.configuration, run.operator = true, nil, nil
		run.result.State = NonCompliant
		run.result.Messages = []string{templatesync.FormatTemplateError("Failed to create policy template: " + cause)}
		run.result.Status = &v1.ConfigurationPolicyStatus{Compliant: v1.NonCompliant}
		run.warnings = append(run.warnings, fmt.Sprintf("%s: a cluster would reject %s: %s", run.policy.Position, run.result.Title(), cause))
		return
	}
	run.result.setError(ReadPolicy, errors.New(cause))
	run.result.Error.Position = run.policy.Position
}
