package rules

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/cel/admission"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

func TestCompile(t *testing.T) {
	for _, c := range []struct {
		rule          v1.Validation
		expectedError string
	}{
		{v1.Validation{Expression: "object.requests.all(request, request.size > 0) && object.params != 'oldObject'"}, ""},
		{v1.Validation{Expression: "request.items.all(request, true)"}, "request is not available"},
		{v1.Validation{Expression: "params.a == 1"}, "params is not available"},
		{v1.Validation{Expression: "authorizer.path('/').check('get').allowed()"}, "authorizer is not available"},
		{v1.Validation{Expression: "true", MessageExpression: "string(oldObject.a)"}, "oldObject is not available"},
		{v1.Validation{Expression: "true) || (false"}, "Syntax error"},
		{v1.Validation{Expression: "1"}, "must evaluate to bool"},
		{v1.Validation{}, "exactly one of"},
		{v1.Validation{Expression: "true", Binding: "b"}, "exactly one of"},
		{v1.Validation{Binding: "b", Message: "m"}, "its own messages"},
	} {
		_, err := Compile([]v1.Validation{c.rule}, false)
		if (err == nil) != (c.expectedError == "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
			t.Errorf("%+v: got %v, expected %q", c.rule, err, c.expectedError)
		}
	}
}

func checkValidations(t *testing.T, namespace string, validations ...v1.Validation) []Failure {
	t.Helper()
	set, err := Compile(validations, false)
	if err != nil {
		t.Fatal(err)
	}
	failures, err := set.NewChecker(objects.NewSnapshot(nil, nil)).Check(t.Context(), admission.Subject{
		Key: objects.Key{Namespace: namespace}, Content: map[string]any{"word": "private", "text": strings.Repeat("a", 9000)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return failures
}

func TestMessages(t *testing.T) {
	for _, c := range []struct {
		rule                              v1.Validation
		namespace, message, staticMessage string
	}{
		{v1.Validation{Expression: "namespaceObject != null", Message: "m", MessageExpression: "'is ' + object.word"}, "",
			"is private", "m"},
		{v1.Validation{Expression: "false", Message: "m", MessageExpression: "'is ' + object.absent"}, "", "m", "m"},
		{v1.Validation{Expression: "false", MessageExpression: `'a\nb'`}, "", "failed expression: false", "failed expression: false"},
		{v1.Validation{Expression: "object.absent == 1"}, "", "no such key: absent", "no such key: absent"},
		{v1.Validation{Expression: "object[object.word] == 1"}, "", "no such key: private", "no such key"},
		{v1.Validation{Expression: "'a'.matches('(' + object.word)"}, "", "private`", "sensitive data"},
		{v1.Validation{Expression: "namespaceObject != null"}, "gone", "Namespace was not found", "Namespace was not found"},
		{v1.Validation{Expression: "(object.text + object.text).contains(object.text)"}, "", "cost limit exceeded", "cost limit exceeded"},
	} {
		actual := checkValidations(t, c.namespace, c.rule)
		if len(actual) != 1 || !strings.HasSuffix(actual[0].Message, c.message) ||
			!strings.HasSuffix(actual[0].StaticMessage, c.staticMessage) {
			t.Errorf("%+v: got %+v", c.rule, actual)
		}
	}
}

func TestTheRuleThatExhaustsTheBudgetIsNamed(t *testing.T) {
	// Each rule costs 900 × 900 of the budget of ten million.
	actual := checkValidations(t, "",
		slices.Repeat([]v1.Validation{{Expression: "string(object.text).contains(string(object.text))"}}, 14)...)
	if len(actual) != 2 || actual[0].Rule != 12 || !strings.Contains(actual[0].Message, "running out of cost budget") ||
		!actual[1].Unevaluated {
		t.Errorf("got %+v", actual)
	}
}
