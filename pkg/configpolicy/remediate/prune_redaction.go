package remediate

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// redactedError replaces the text of cause, and keeps cause for classification.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

func (id ID) toTaintID() taint.ID { return taint.ID{Kind: id.GroupKind, Key: id.Key} }

// hasSecretName reports whether any policy rendered the object's name or namespace from a secret.
func (p pruner) hasSecretName(id ID) bool {
	return p.taints.Flags(id.toTaintID()).Has(taint.InName | taint.InNamespace)
}

// redactDeleteError removes the object's secret values from err, which may be nil. An admission policy or webhook can quote the
// object in its denial, and no template describes a pruned object, so the values are read from the object itself.
func (p pruner) redactDeleteError(ctx context.Context, resource objects.Resource, id ID, err error) error {
	if err == nil || id.GroupKind != objects.Secrets.GroupKind() && p.taints.Flags(id.toTaintID()) == 0 {
		return err
	}
	live, _ := p.getObject(ctx, resource, id.Key)
	if live == nil {
		return redactedError{string(cmp.Or(apierrors.ReasonForError(err), "the request failed")), err}
	}
	content := live.Content()
	known, _ := p.taints.KnownSecrets(id.toTaintID())
	secrets := redact.Union(known, redact.FromSecret(content), p.taints.FindSecretsIn(id.toTaintID(), content, ""))
	return redactedError{secrets.RedactText(err.Error()), err}
}
