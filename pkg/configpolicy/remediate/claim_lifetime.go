package remediate

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
)

// noTarget is the target of a retained claim.
type noTarget struct{}

func (noTarget) Invalidate()                         {}
func (noTarget) IsOutdated(*compare.Definition) bool { return false }

// retainClaim replaces c, whose target was removed, with a copy that applies until syncClaims finds it obsolete.
// A target also disappears when the policy is edited, when its template fails, and when the interval is never.
func (r *Remediator) retainClaim(c *claim) {
	retained := &claim{
		id: c.id, target: noTarget{}, holder: c.holder, template: c.template, owner: c.owner, apiVersion: c.apiVersion,
		definition: c.definition, mustNotHave: c.mustNotHave, required: c.required, secrets: c.secrets, liveUID: c.liveUID,
	}
	r.cluster.claims.addRetainedClaim(retained)
	r.cluster.claims.removeClaim(c)
}

// addRetainedClaim adds c, which has no target. Only the goroutine that owns c.holder may call it.
func (index *claimIndex) addRetainedClaim(c *claim) {
	if c.holder.retained == nil {
		c.holder.retained = map[ID][]*claim{}
	}
	c.holder.retained[c.id] = append(c.holder.retained[c.id], c)
	index.addClaim(c)
}

// removeRetainedClaims removes the retained claims of holder for which isObsolete returns true.
func (index *claimIndex) removeRetainedClaims(holder *claimHolder, isObsolete func(*claim) bool) {
	for id, claims := range holder.retained {
		holder.retained[id] = slices.DeleteFunc(claims, func(c *claim) bool {
			obsolete := isObsolete(c)
			if obsolete {
				index.removeClaim(c)
			}
			return obsolete
		})
		if len(holder.retained[id]) == 0 {
			delete(holder.retained, id)
		}
	}
	if len(holder.retained) == 0 {
		holder.retained = nil
	}
}

// releaseHolder removes the retained claims of holder, and ends any wait for it.
func (index *claimIndex) releaseHolder(holder *claimHolder) {
	index.removeRetainedClaims(holder, func(*claim) bool { return true })
	index.markRegistered(holder)
}

// ReleaseClaims removes all claims of a policy that is deleted, or that the agent no longer manages.
func (r *Remediator) ReleaseClaims() {
	for target := range r.claims {
		r.removeClaim(target)
		r.Forget(target)
	}
	r.cluster.claims.releaseHolder(r.holder)
}

func (r *Remediator) removeClaim(target *evaluate.Target) {
	if c := r.claims[target]; c != nil {
		r.cluster.claims.removeClaim(c)
		delete(r.claims, target)
	}
}

// SyncClaims removes the retained claims that the latest Run of e has superseded, and ends any wait for the policy.
// e is nil if the policy cannot be evaluated, in which case every claim remains.
func (r *Remediator) SyncClaims(e *evaluate.Evaluation) {
	index := &r.cluster.claims
	defer index.markRegistered(r.holder)
	if e == nil || e.EvaluationError() != nil {
		return
	}
	isPending := index.isPending(r.holder)
	if len(r.holder.retained) == 0 && !isPending {
		return
	}
	complete := sets.New[*evaluate.Template]()
	for _, t := range e.Templates() {
		if t.HasCompleteTargetSet() {
			complete.Insert(t)
		} else if isPending {
			r.addLiteralClaims(t)
		}
	}
	isComplete, claimed := len(complete) == len(e.Templates()), sets.New[ID]()
	if !isComplete {
		for _, c := range r.claims {
			claimed.Insert(c.id)
		}
	}
	index.removeRetainedClaims(r.holder, func(c *claim) bool { return isComplete || complete.Has(c.template) || claimed.Has(c.id) })
}

// addLiteralClaims claims the objects that the failing template t names, because the stored status does not list them.
func (r *Remediator) addLiteralClaims(t *evaluate.Template) {
	if t.IsMustNotHave() {
		return
	}
	for _, key := range t.ListLiteralKeys() {
		r.cluster.claims.addRetainedClaim(&claim{
			id: NewID(t, key), target: noTarget{}, holder: r.holder, template: t, owner: r.newOwner(t), required: true,
		})
	}
}

// ScanClaims runs e only to register its claims. It is for a policy that another one awaits, and that is not due.
func (r *Remediator) ScanClaims(ctx context.Context, e *evaluate.Evaluation) {
	if e != nil {
		r.isScanning = true
		defer func() { r.isScanning = false }()
		e.Run(ctx, evaluate.RunOptions{})
		defer e.Release() // Otherwise the next Run would reuse the results, and not remediate them.
	}
	r.SyncClaims(e)
}
