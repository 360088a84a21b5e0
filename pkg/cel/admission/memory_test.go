package admission

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// largeText is an expression that returns 7.2 MB, and so costs 450,000.
const largeText = "object.text.replace('a', object.text.substring(0, 800))"

// compileValidation compiles a policy with one validation, whose variables are named v0, v1 and so on.
func compileValidation(expression string, variables ...string) *Policy {
	definition := new(Definition)
	definition.Spec.Validations = []registration.Validation{{Expression: expression}}
	for i, text := range variables {
		definition.Spec.Variables = append(definition.Spec.Variables, registration.Variable{Name: fmt.Sprint("v", i), Expression: text})
	}
	return Compile(definition)
}

func evaluateValidation(ctx context.Context, policy *Policy) validating.PolicyDecision {
	object := &unstructured.Unstructured{Object: map[string]any{"text": strings.Repeat("a", 9000)}}
	attributes := &admission.VersionedAttributes{Attributes: admission.NewAttributesRecord(
		object, nil, schema.GroupVersionKind{}, "", "", schema.GroupVersionResource{}, "", admission.Create, nil, false, nil)}
	attributes.VersionedObject.Set(object)
	result := policy.validator.Validate(ctx, schema.GroupVersionResource{}, attributes, nil, nil, celconfig.RuntimeCELCostBudget, nil)
	return result.Decisions[0]
}

func TestVariablesShareOneCostLimit(t *testing.T) {
	for count, expected := range map[int]string{3: "", 12: "the variables cost more than 3000000 in total"} {
		g := NewWithT(t)
		var independent, nested, conditions []string
		for i := range count {
			independent = append(independent, largeText)
			conditions = append(conditions, fmt.Sprintf("variables.v%d.size() > 0", i))
			// Each variable retains its largeText result during the evaluation of the previous variable.
			nested = append(nested, fmt.Sprintf("[%s, variables.v%d][0]", largeText, i))
		}
		for _, policy := range []*Policy{
			compileValidation(strings.Join(conditions, " && "), independent...),
			compileValidation(fmt.Sprintf("variables.v%d.size() > 0", count), append([]string{"'a'"}, nested...)...),
		} {
			decision := evaluateValidation(t.Context(), policy)
			g.Expect(decision.Message).To(ContainSubstring(expected))
			g.Expect(decision.Action == validating.ActionAdmit).To(Equal(expected == ""), decision.Message)
			g.Expect(largeEvaluationSlots).To(BeEmpty())
		}
	}
}

func TestOnlyLargeEvaluationsWaitForSlot(t *testing.T) {
	smallValidation := compileValidation("(variables.v0 + 'a').lowerAscii().size() == 9001", "object.text")
	largeValidation := compileValidation("[" + largeText + ", object.text.lowerAscii()].size() == 2")
	previousSlots := largeEvaluationSlots
	defer func() { largeEvaluationSlots = previousSlots }()
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		largeEvaluationSlots = make(chan struct{}, 1)
		largeEvaluationSlots <- struct{}{}
		decisions := make(chan validating.PolicyDecision, 1)
		go func() { decisions <- evaluateValidation(t.Context(), largeValidation) }()
		synctest.Wait()
		g.Expect(evaluateValidation(t.Context(), smallValidation).Action).To(Equal(validating.ActionAdmit))
		g.Expect(decisions).To(BeEmpty())
		<-largeEvaluationSlots
		g.Expect((<-decisions).Action).To(Equal(validating.ActionAdmit))
		g.Expect(largeEvaluationSlots).To(BeEmpty())
	})
}
