package dryrun

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/cli"
	"github.com/policyagent/policy-agent/pkg/dryrun"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

func TestDryrun(t *testing.T) {
	for _, name := range []string{"DRYRUN_FROM_CLUSTER", "DRYRUN_MAPPINGS_FILE", "NO_COLOR", "CLICOLOR_FORCE"} {
		t.Setenv(name, "")
	}
	suite.Run(t, "Dryrun")
}

type commandResult struct {
	code           int
	stdout, stderr string
}

func (r commandResult) Code() int      { return r.code }
func (r commandResult) Output() string { return r.stdout + r.stderr }

func runDryrun(args ...string) commandResult {
	var stdout, stderr bytes.Buffer
	code := cli.Run(append([]string{"dryrun"}, args...), &stdout, &stderr)
	return commandResult{code, stdout.String(), stderr.String()}
}

func runForReport(args ...string) (report dryrun.Report) {
	GinkgoHelper()
	o := runDryrun(append(args, "-o", "json")...)
	Expect(json.Unmarshal([]byte(o.stdout), &report)).To(Succeed(), o.stderr)
	return report
}

// listPlanSteps returns a report's planned writes as "action Kind name".
func listPlanSteps(report dryrun.Report) (steps []string) {
	GinkgoHelper()
	for _, result := range report.Policies {
		Expect(result.Error).To(BeNil())
		for _, step := range result.Plan.Steps {
			steps = append(steps, step.Action+" "+step.Kind+" "+step.Name)
		}
	}
	return steps
}

func joinDocuments(documents ...string) string { return strings.Join(documents, "\n---\n") }

func writeFile(documents ...string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "file.yaml")
	Expect(os.WriteFile(path, []byte(joinDocuments(documents...)), 0o600)).To(Succeed())
	return path
}

// buildObject returns flow-style YAML. metadata and body are map entries without braces.
func buildObject(kind, metadata, body string) string {
	apiVersion := "v1"
	if i := strings.LastIndex(kind, "/"); i >= 0 {
		apiVersion, kind = kind[:i], kind[i+1:]
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, metadata, body)
}

// buildTemplate returns an object template. fields is its complianceType, followed by any other fields.
func buildTemplate(fields, definition string) string {
	return fmt.Sprintf("{complianceType: %s, objectDefinition: %s}", fields, definition)
}

// buildPolicy returns a ConfigurationPolicy. fields is its remediationAction, followed by any other spec fields.
func buildPolicy(name, fields string, templates ...string) string {
	return buildObject("policy.open-cluster-management.io/v1/ConfigurationPolicy", "name: "+name,
		fmt.Sprintf("spec: {remediationAction: %s, object-templates: [%s]}", fields, strings.Join(templates, ", ")))
}

func buildParentPolicy(name string, definitions ...string) string {
	return buildObject("policy.open-cluster-management.io/v1/Policy", "namespace: policies, name: "+name,
		"spec: {disabled: false, policy-templates: [{objectDefinition: "+strings.Join(definitions, "}, {objectDefinition: ")+"}]}")
}

func buildConfigMap(name, data string) string {
	return buildObject("ConfigMap", "namespace: default, name: "+name, "data: {"+data+"}")
}

func buildMustHavePolicy(name, definition string) string {
	return buildPolicy(name, "inform", buildTemplate("musthave", definition))
}
