package operatorpolicy

import (
	"fmt"
	"testing"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

func TestSecretHistory(t *testing.T) {
	var history SecretHistory
	render := func(source string) *redact.Set {
		return history.MergeSecrets(&DesiredState{
			subscription: subscriptionSpec{Source: source}, secrets: redact.FromValues(source),
		}).secrets
	}
	render("hush-old")
	for range 2 * maxSecretHistory {
		expectEqual(t, "after the same rendering again", render("hush-new").RedactText("hush-old, hush-new"), "[redacted], [redacted]")
	}
	expectEqual(t, "without templates", history.MergeSecrets(&DesiredState{}).secrets.RedactText("hush-old, hush-new"),
		"[redacted], [redacted]")
	for n := range 2 * maxSecretHistory {
		render(fmt.Sprint("hush-", n))
	}
	expectEqual(t, "history length", len(history.states), maxSecretHistory)
}
