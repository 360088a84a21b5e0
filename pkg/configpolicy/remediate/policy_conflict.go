package remediate

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// checkPolicyConflicts registers the target's claim, and cancels a write that another template would revert.
func (r *Remediator) checkPolicyConflicts(ctx context.Context, t *evaluate.Template, op *operation) {
	c := r.registerClaim(t, op)
	if c == nil || r.deferWrite(op) {
		return
	}
	blocker, field := r.findBlockingClaim(ctx, c, op)
	if blocker != nil {
		owner := blocker.owner
		owner.Field = field
		op.reportConflict(evaluate.PolicyConflict, owner)
	}
	r.cluster.claims.setBlocker(c, blocker, field)
}

// findBlockingClaim returns the first other claim that conflicts with op's write, or nil.
func (r *Remediator) findBlockingClaim(ctx context.Context, c *claim, op *operation) (blocker *claim, field string) {
	if !op.hasWrite() || op.finding.Exemption != nil {
		return nil, "" // The gate cancels an exempt write, so it causes no conflict.
	}
	for _, other := range r.cluster.claims.listOtherClaims(c) {
		// Another policy's claim on the object's existence applies until it is replaced, which may take a polling interval.
		isAboutExistence := c.mustNotHave && other.holder != c.holder
		if !isAboutExistence && other.target.IsOutdated(other.definition) {
			continue
		}
		field, conflicts := findConflictingField(c, other, op.finding, op.write.Action)
		if conflicts && op.finding.Proposed != nil && !op.finding.DryRunDone {
			// Server-side defaulting may produce an object that satisfies both claims.
			op.dryRunUpdate(ctx)
			if !op.hasWrite() {
				break
			}
			field, conflicts = findConflictingField(c, other, op.finding, op.write.Action)
		}
		if conflicts {
			return other, field
		}
	}
	return nil, ""
}

// registerClaim creates, replaces or removes the target's claim. It returns nil if the policy never writes to the object.
func (r *Remediator) registerClaim(t *evaluate.Template, op *operation) *claim {
	f, c := op.finding, r.claims[op.target]
	needsClaim := op.target.IsEnforced() && f.Definition != nil && f.State != evaluate.NotMatched && f.State != evaluate.Skipped
	if c != nil && (!needsClaim || c.id != op.id || c.definition != f.Definition) {
		r.Forget(op.target)
		c = nil
	}
	if c == nil && needsClaim {
		c = &claim{
			id: op.id, target: op.target, holder: r.holder, template: t, owner: r.newOwner(t), apiVersion: t.APIVersion,
			definition: f.Definition, mustNotHave: t.IsMustNotHave(), required: f.Required, secrets: t.TemplateSecrets(f),
		}
		r.claims[op.target] = c
		r.cluster.claims.addClaim(c)
	}
	r.recordLiveUID(op.target, f.Live)
	return c
}

// recordLiveUID stores the UID of live, which may be nil, in the target's claim.
func (r *Remediator) recordLiveUID(target *evaluate.Target, live *objects.Object) {
	if c := r.claims[target]; c != nil && live != nil && c.liveUID != live.UID {
		// The UID shares the memory of the whole object, which the claim must not keep.
		r.cluster.claims.setLiveUID(c, types.UID(strings.Clone(string(live.UID))))
	}
}

func (r *Remediator) newOwner(t *evaluate.Template) evaluate.ConflictingOwner {
	name := formatPolicyName(objects.Key{Namespace: r.policy.Namespace, Name: r.policy.Name})
	return evaluate.ConflictingOwner{Name: name, Template: t.Index}
}

func formatPolicyName(policy objects.Key) string { return policy.Namespace + "/" + policy.Name }

// findConflictingField reports whether other would revert c's action on the object of f, and in which field.
// field is empty if the conflict is about the object's existence.
func findConflictingField(c, other *claim, f *evaluate.Finding, action evaluate.Action) (field string, conflicts bool) {
	if c.mustNotHave || other.mustNotHave {
		return "", c.mustNotHave && !other.mustNotHave || other.mustNotHave && action == evaluate.Create
	}
	if other.definition == nil {
		return other.conflictingField, other.conflictingField != "" && f.Proposed != nil
	}
	if f.Proposed == nil || c.apiVersion != other.apiVersion {
		return "", false
	}
	proposed := f.Proposed.Content()
	path, restored := findNewDifference(other.definition, f.Live.Content(), proposed, f.Schema())
	if path == nil {
		return "", false
	}
	// The claims are compatible if the other claim's write would still satisfy this definition.
	if revertedPath, _ := findNewDifference(c.definition, proposed, restored, f.Schema()); revertedPath == nil {
		return "", false
	}
	if secrets := redact.Union(c.secrets, other.secrets); secrets.IsSensitive() {
		return secrets.RedactName(f.FormatRedactedPath(*path)), true
	}
	return f.FormatPath(*path), true
}

// findNewDifference returns the path of a field that differs from definition in after but not in before, or nil.
// It also returns after with definition applied.
func findNewDifference(
	definition *compare.Definition, before, after map[string]any, schema *compare.Schema,
) (*fieldpath.Path, map[string]any) {
	beforeResult, errBefore := definition.Compare(before, schema)
	afterResult, errAfter := definition.Compare(after, schema)
	if errBefore != nil || errAfter != nil || !afterResult.NeedsUpdate {
		return nil, nil
	}
	for _, d := range afterResult.Differences {
		if !slices.ContainsFunc(beforeResult.Differences, func(old compare.Difference) bool {
			return old.Path.String() == d.Path.String() && (old.Definite || reflect.DeepEqual(old.Live, d.Live))
		}) {
			return &d.Path, afterResult.Candidate
		}
	}
	return nil, nil
}
