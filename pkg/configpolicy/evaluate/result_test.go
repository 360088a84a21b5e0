package evaluate

import (
	"errors"
	"testing"

	"github.com/policyagent/policy-agent/pkg/cel/rules"
	"github.com/policyagent/policy-agent/pkg/enforcement/gate"
)

func TestResultState(t *testing.T) {
	writeErr, ruleErr := errors.New("write failed"), errors.New("rule input is unreadable")
	failures := []rules.Failure{{}}
	differs, matches := &Finding{State: Differs}, &Finding{State: Matches}
	exempt := &Finding{State: Differs, Exemption: &gate.Exemption{}}
	for name, test := range map[string]struct {
		result            *Result
		expectedState     State
		expectedErr       error
		expectedCompliant bool
	}{
		"zero values":            {NewResult(&Finding{}, Outcome{}), Unknown, nil, false},
		"no remediation":         {NewResult(differs, Outcome{}), Differs, nil, false},
		"successful write":       {NewResult(differs, Outcome{State: Updated}), Updated, nil, true},
		"failed write":           {NewResult(differs, Outcome{State: UpdateFailed, Err: writeErr}), UpdateFailed, writeErr, false},
		"no-op write":            {NewResult(differs, Outcome{RevisedFinding: differs.WithNoOpUpdate()}), Matches, nil, true},
		"failed rule":            {&Result{Finding: matches, RuleFailures: failures}, ValidationFailed, nil, false},
		"failed rule with drift": {&Result{Finding: differs, RuleFailures: failures}, Differs, nil, false},
		"unreadable rule input":  {&Result{Finding: matches, ruleErr: ruleErr}, ReadFailed, ruleErr, false},
		"exempt drift":           {NewResult(exempt, Outcome{}), Exempt, nil, true},
		"exempt match":           {NewResult(exempt.withState(Matches), Outcome{}), Matches, nil, true},
		"exempt rule":            {&Result{Finding: exempt.withState(Matches), RuleFailures: failures}, Exempt, nil, true},
		"exempt and unreadable":  {NewResult(exempt.withError(ReadFailed, ruleErr), Outcome{}), ReadFailed, ruleErr, false},
		"earlier error":          {&Result{Finding: differs.withError(DryRunFailed, writeErr), ruleErr: ruleErr}, DryRunFailed, writeErr, false},
	} {
		t.Run(name, func(t *testing.T) {
			state, err := test.result.State(), test.result.Err()
			if state != test.expectedState || !errors.Is(err, test.expectedErr) {
				t.Errorf("state %d and error %v, expected %d and %v", state, err, test.expectedState, test.expectedErr)
			}
			if state.IsCompliant() != test.expectedCompliant {
				t.Errorf("IsCompliant() = %t, expected %t", state.IsCompliant(), test.expectedCompliant)
			}
		})
	}
}
