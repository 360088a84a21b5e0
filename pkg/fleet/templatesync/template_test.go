package templatesync

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	fleetv1 "github.com/policyagent/policy-agent/api/fleet/v1"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	configuration      = "apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy"
	constraint         = "apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Labels"
	constraintTemplate = "apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate"
)

// parseObject parses YAML. It returns nil if text is empty.
func parseObject(t *testing.T, text string) *objects.Object {
	t.Helper()
	if text == "" {
		return nil
	}
	data, err := yaml.YAMLToJSON([]byte(text))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	parsed, err := objects.Parse(schema.GroupVersionKind{}, data)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return parsed
}

func newPolicy(t *testing.T, spec string) *objects.Object {
	return parseObject(t,
		`{apiVersion: policy.open-cluster-management.io/v1, kind: Policy, metadata: {name: p, namespace: local, uid: u}, spec: {`+spec+`}}`)
}

func TestInvalidTemplates(t *testing.T) {
	const decode, named = "Failed to decode policy template with err: ", "{" + configuration + ", metadata: {name: a}}"
	for _, c := range []struct{ entries, name, invalid string }{
		{`{objectDefinition: ` + named + `}`, "a", ""},
		{`{objectDefinition: {` + configuration + `}}`, "template-0", "Failed to parse or get name from policy template at index 0"},
		{`{objectDefinition: {` + configuration + `, metadata: {name: 7}}}`, "template-0",
			"Failed to parse or get name from policy template at index 0"},
		{`{objectDefinition: {apiVersion: v1, metadata: {name: a}, data: {password: hunter2}}}`,
			"a", decode + "the objectDefinition has no kind"},
		{`{objectDefinition: {apiVersion: a/b/c, kind: K}}`, "template-0", decode + "the objectDefinition has no valid apiVersion"},
		{`{objectDefinition: {` + configuration + `, metadata: {name: a, labels: {x: 1}}}}`,
			"a", decode + "metadata.labels must map names to strings"},
		{`{objectDefinition: ` + named + `}, {objectDefinition: {` + constraint + `, metadata: {name: a}}}`,
			"a", "All policy-template names must be unique within a policy"},
		{`{objectDefinition: ` + named + `, extraDependencies: [{` + configuration + `, name: d, compliance: Compliant}]}`, "a", ""},
		{`{objectDefinition: ` + named + `, extraDependencies: [{` + configuration + `, name: d, namespace: other, compliance: Pending}]}`,
			"a",
			decode + "dependency on d has conflicting compliance states"},
	} {
		templates, _ := ParseTemplates(newPolicy(t,
			`dependencies: [{`+configuration+`, name: d, compliance: Compliant}], policy-templates: [`+c.entries+`]`))
		NewWithT(t).Expect([]string{templates[0].Name, templates[0].ValidationError}).To(Equal([]string{c.name, c.invalid}), c.entries)
	}
}

func TestDependencies(t *testing.T) {
	for _, c := range []struct {
		kind, requiredState, object string
		satisfied                   bool
	}{
		{configuration, "Compliant", `status: {compliant: Compliant}`, true},
		{configuration, "Compliant", `status: {compliant: Pending}`, false},
		{configuration, "NonCompliant", `status: {compliant: NonCompliant}`, true},
		{configuration, "NonCompliant", `spec: {}`, false},
		{configuration, "NonCompliant", ``, false},
		{constraintTemplate, "Compliant", `spec: {}`, true},
		{constraintTemplate, "Compliant", ``, false},
		{constraintTemplate, "NonCompliant", `spec: {}`, false},
		{constraintTemplate, "NonCompliant", ``, true},
		{constraint, "Compliant", `status: {totalViolations: 0}`, true},
		{constraint, "Compliant", `status: {totalViolations: 2}`, false},
		{constraint, "Compliant", `status: {}`, false},
		{constraint, "NonCompliant", `status: {totalViolations: 2}`, true},
		{constraint, "NonCompliant", `status: {totalViolations: 0}`, false},
		{constraint, "NonCompliant", `status: {}`, false},
	} {
		parent := parseObject(t, fmt.Sprintf(`list: [{%s, name: d, compliance: %s}]`, c.kind, c.requiredState))
		dependencies, err := parseDependencies(parent.Field("list").Array(), nil, "local")
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		NewWithT(t).Expect(dependencies[0].IsSatisfiedBy(parseObject(t, c.object))).To(Equal(c.satisfied), "%+v", c)
	}
}

func TestPendingMessages(t *testing.T) {
	g := NewWithT(t)
	templates, _ := ParseTemplates(newPolicy(t, `
  dependencies: [{apiVersion: example.com/v1, kind: Scan, name: z, namespace: stated, compliance: Compliant}],
  policy-templates: [
    {objectDefinition: {`+configuration+`, metadata: {name: a}}},
    {objectDefinition: {`+configuration+`, metadata: {name: b}}, ignorePending: true, extraDependencies: [
      {`+configuration+`, name: a, namespace: stated, compliance: Compliant}, {`+configuration+`, name: a, compliance: Compliant}]}]`))
	a, b := templates[0], templates[1]
	g.Expect(b.Dependencies).To(HaveExactElements(HaveField("Key.Namespace", "stated"), HaveField("Key.Namespace", "local")))
	g.Expect(a.FormatPendingMessage(a.Dependencies)).To(And(Satisfy(IsErrorOrPendingMessage),
		Equal("Pending; Dependencies were not satisfied: 1 is still pending (Scan z)")))
	g.Expect(b.FormatPendingMessage(b.Dependencies)).To(And(Satisfy(IsErrorOrPendingMessage),
		Equal("Compliant; Dependencies were not satisfied: 2 are still pending (ConfigurationPolicy a, Scan z) but ignorePending is true")))
	g.Expect(IsErrorOrPendingMessage("NonCompliant; violation - configmaps [a] not found")).To(BeFalse())
}

func TestRemediationAction(t *testing.T) {
	for _, c := range []struct{ kind, policy, spec, expected string }{
		{configuration, "", `{remediationAction: enforce}`, `{remediationAction: enforce}`},
		{configuration, "Inform", `{remediationAction: enforce}`, `{remediationAction: Inform}`},
		{configuration, "enforce", `{remediationAction: InformOnly}`, `{remediationAction: inform}`},
		{configuration, "", `{remediationAction: informonly}`, `{remediationAction: inform}`},
		{constraint, "Inform", `{enforcementAction: deny}`, `{enforcementAction: warn}`},
		{constraint, "enforce", `{}`, `{enforcementAction: deny}`},
		{constraint, "", `{enforcementAction: dryrun}`, `{enforcementAction: dryrun}`},
		{constraintTemplate, "enforce", `{}`, `{}`},
	} {
		policy := newPolicy(t, fmt.Sprintf(`remediationAction: %q,
  policy-templates: [{objectDefinition: {%s, metadata: {name: a}, spec: %s}}]`, c.policy, c.kind, c.spec))
		templates, _ := ParseTemplates(policy)
		desired, err := templates[0].BuildDesiredObject(policy, true)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		NewWithT(t).Expect(desired.Object["spec"]).To(Equal(parseObject(t, c.expected).Content()), "%+v", c)
	}
}

func TestBuildInformUpdate(t *testing.T) {
	for _, c := range []struct{ kind, policyAction, existing, expected string }{
		{configuration, "inform", "remediationAction: Enforce", "remediationAction: inform"},
		{configuration, "Inform", "remediationAction: inform", ""},
		{configuration, "enforce", "remediationAction: inform", ""},
		{configuration, `""`, "remediationAction: enforce", ""},
		{constraint, "inform", "enforcementAction: deny", "enforcementAction: warn"},
		{constraint, "inform", "", "enforcementAction: warn"},
		{constraint, "inform", "enforcementAction: dryrun", ""},
		{constraint, "enforce", "enforcementAction: warn", ""},
		{constraintTemplate, "inform", "", ""},
	} {
		g := NewWithT(t)
		policy := newPolicy(t, `remediationAction: `+c.policyAction+`,
  policy-templates: [{objectDefinition: {`+c.kind+`, metadata: {name: a}, spec: {edit: new}}}]`)
		templates, _ := ParseTemplates(policy)
		desired, err := templates[0].BuildDesiredObject(policy, false)
		g.Expect(err).NotTo(HaveOccurred())
		newExistingObject := func(action string) *objects.Object {
			return parseObject(t, `{`+c.kind+`, metadata: {name: a}, spec: {edit: old, `+action+`}}`)
		}
		var expected map[string]any
		if c.expected != "" {
			expected = newExistingObject(c.expected).Content()
		}
		g.Expect(desired.BuildInformUpdate(newExistingObject(c.existing))).To(Equal(expected), "%+v", c)
	}
}

func TestMatchesBodyAppliesSchemaDefaults(t *testing.T) {
	crd := parseObject(t, `
spec: {versions: [{name: v0}, {name: v1, schema: {openAPIV3Schema: {properties: {spec: {properties: {
  plain: {type: string},
  maybe: {type: string, nullable: true},
  prune: {type: string, default: None},
  config: {default: {}, properties: {limit: {default: 3}}},
  list: {items: {properties: {recreate: {default: Never}}}},
  byName: {additionalProperties: {properties: {enabled: {default: false}}}}}}}}}}]}`)
	const defaults = `prune: None, config: {limit: 3}`
	for _, c := range []struct {
		template, stored string
		matches          bool
	}{
		{``, defaults, true},
		{`plain: null, prune: null`, defaults, true},
		{`maybe: null`, defaults + `, maybe: null`, true},
		{`list: [{}, {recreate: Always}]`, defaults + `, list: [{recreate: Never}, {recreate: Always}]`, true},
		{`byName: {a: {}}`, defaults + `, byName: {a: {enabled: false}}`, true},
		{``, `prune: DeleteAll, config: {limit: 3}`, false},
		{``, defaults + `, plain: added`, false},
		{`misspelled: 1`, defaults, false},
	} {
		desired := &DesiredObject{}
		desired.Object = parseObject(t, `{`+configuration+`, spec: {`+c.template+`}}`).Content()
		NewWithT(t).Expect(desired.MatchesBody(parseObject(t, `spec: {`+c.stored+`}`), crd)).To(Equal(c.matches), "%+v", c)
	}
}

func TestConstraintMessages(t *testing.T) {
	const (
		webhookEnabled = `webhooks: [{name: validation.gatekeeper.sh}]`
		disabled       = "NonCompliant; The Gatekeeper validating webhook is disabled but " +
			"the constraint's spec.enforcementAction is deny. "
		twoViolations = `violations: [{enforcementAction: warn, message: m, kind: Pod, namespace: ns, name: a},
  {enforcementAction: warn, message: o, kind: Node, name: b}]`
		twoViolationsMessage = "NonCompliant; warn - m (on Pod ns/a); warn - o (on Node b)"
	)
	for _, c := range []struct{ action, status, webhooks, expected string }{
		{"deny", ``, ``, ""},
		{"deny", `totalViolations: 0`, webhookEnabled, "Compliant; The constraint has no violations"},
		{"warn", `totalViolations: 0`, ``, "Compliant; The constraint has no violations"},
		{"", `totalViolations: 0`, ``, disabled + "The constraint has no violations"},
		{"deny", `totalViolations: 0`, `webhooks: [{name: other}]`, disabled + "The constraint has no violations"},
		{"warn", `totalViolations: 2, ` + twoViolations, ``, twoViolationsMessage},
		{"warn", `totalViolations: 30, ` + twoViolations, ``, twoViolationsMessage + "; and 28 more"},
		{"warn", `totalViolations: 3`, ``, "NonCompliant; and 3 more"},
	} {
		audited := parseObject(t, fmt.Sprintf(`{spec: {enforcementAction: %q}, status: {%s}}`, c.action, c.status))
		NewWithT(t).Expect(FormatConstraintMessage(audited, parseObject(t, c.webhooks))).To(Equal(c.expected), "%+v", c)
	}

	longViolations := strings.Repeat(`{message: `+strings.Repeat("x", 1500)+`},`, 20)
	message := FormatConstraintMessage(parseObject(t, `status: {totalViolations: 25, violations: [`+longViolations+`]}`), nil)
	NewWithT(t).Expect(message).To(HaveSuffix("; and 23 more"))
	NewWithT(t).Expect(len(message)).To(BeNumerically("<=", compliance.MaxMessageBytes))
}

func TestConstraintTemplateMessages(t *testing.T) {
	const created = "Compliant; ConstraintTemplate t was created successfully"
	const updated = "Compliant; ConstraintTemplate t was updated successfully"
	for _, c := range []struct {
		generation     int
		status, latest string
		changed        bool
		expected       string
	}{
		{1, ``, "", false, ""},
		{1, `created: true`, "", false, created},
		{2, `created: true`, created, true, updated},
		{2, `created: true`, created, false, created},
		{2, `created: true`, updated, false, updated},
		{1, `created: false`, "", false,
			"NonCompliant; template-error; Failed to create Gatekeeper ConstraintTemplate. Check the status of t."},
	} {
		stored := parseObject(t, fmt.Sprintf(`{metadata: {name: t, generation: %d}, status: {%s}}`, c.generation, c.status))
		NewWithT(t).Expect(FormatConstraintTemplateMessage(stored, c.latest, c.changed)).To(Equal(c.expected), "%+v", c)
	}
}

func TestComputePolicyState(t *testing.T) {
	type states = []fleetv1.ComplianceState
	for _, c := range []struct {
		templates states
		expected  fleetv1.ComplianceState
	}{
		{nil, fleetv1.Compliant},
		{states{fleetv1.Compliant, fleetv1.Compliant}, fleetv1.Compliant},
		{states{fleetv1.Compliant, ""}, "as before"},
		{states{"", fleetv1.Pending, fleetv1.Compliant}, fleetv1.Pending},
		{states{fleetv1.Pending, fleetv1.NonCompliant, ""}, fleetv1.NonCompliant},
	} {
		NewWithT(t).Expect(ComputePolicyState(c.templates, "as before")).To(Equal(c.expected), "%v", c.templates)
	}
}
