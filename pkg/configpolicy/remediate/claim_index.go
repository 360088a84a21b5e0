package remediate

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// claimTarget is the part of evaluate.Target that other policies' remediators call concurrently.
type claimTarget interface {
	Invalidate()
	IsOutdated(definition *compare.Definition) bool
}

// claim is the state that one enforcing template requires of one object. Only liveUID and blockedClaims are mutable.
type claim struct {
	id     ID
	target claimTarget
	holder *claimHolder
	// template is nil in a claim that was restored from a status.
	template *evaluate.Template
	// owner identifies the template. Its Field is empty.
	owner      evaluate.ConflictingOwner
	apiVersion string
	// definition is nil if it is unknown. The claim then blocks a patch only if conflictingField is set.
	definition       *compare.Definition
	conflictingField string
	mustNotHave      bool
	// required means that the template requires the object to exist, as opposed to selecting it.
	required bool
	secrets  *redact.Set
	// liveUID is the UID of the object when it was last observed. claimIndex.mu guards it.
	liveUID types.UID
	// blockedClaims maps each claim whose write this one blocks to the conflicting field. claimIndex.mu guards it.
	blockedClaims map[*claim]string
}

// claimIndex holds the claims of all policies by object, so that contradictory
// templates are detected before they overwrite each other's writes in a loop.
type claimIndex struct {
	mu sync.Mutex
	// claims is not indexed by kind, because one object can be served under several kinds.
	claims map[objects.Key][]*claim
	// restored holds the holders that no Remediator owns yet, and pending those that have only restored claims.
	restored map[objects.Key]*claimHolder
	pending  sets.Set[*claimHolder]
	// edited holds the holders whose new generation has not been evaluated yet.
	edited sets.Set[*claimHolder]
}

func (index *claimIndex) addClaim(c *claim) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.claims == nil {
		index.claims = map[objects.Key][]*claim{}
	}
	index.claims[c.id.Key] = append(index.claims[c.id.Key], c)
}

func (index *claimIndex) removeClaim(c *claim) {
	index.setBlocker(c, nil, "")
	index.mu.Lock()
	defer index.mu.Unlock()
	for blocked := range c.blockedClaims {
		blocked.target.Invalidate()
	}
	index.claims[c.id.Key] = slices.DeleteFunc(index.claims[c.id.Key], func(other *claim) bool { return other == c })
	if len(index.claims[c.id.Key]) == 0 {
		delete(index.claims, c.id.Key)
	}
}

func (index *claimIndex) setLiveUID(c *claim, uid types.UID) {
	index.mu.Lock()
	defer index.mu.Unlock()
	c.liveUID = uid
}

// isRequired reports whether an enforcing template requires the object with id and uid, under that kind or another.
func (index *claimIndex) isRequired(id ID, uid types.UID) bool {
	index.mu.Lock()
	defer index.mu.Unlock()
	return slices.ContainsFunc(index.claims[id.Key], func(c *claim) bool {
		return c.required && (c.id == id || uid != "" && c.liveUID == uid)
	})
}

// listOtherClaims returns the claims on the object of c that can block it. The policy's own retained claims cannot.
func (index *claimIndex) listOtherClaims(c *claim) []*claim {
	index.mu.Lock()
	defer index.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(index.claims[c.id.Key]), func(other *claim) bool {
		isSameObject := other.id == c.id || c.liveUID != "" && other.liveUID == c.liveUID
		return other == c || !isSameObject || other.holder == c.holder && other.target == noTarget{}
	})
}

// setBlocker records that blocker, which may be nil, is the only claim that blocks c. It invalidates the affected targets.
func (index *claimIndex) setBlocker(c, blocker *claim, field string) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if blocker != nil && !slices.Contains(index.claims[c.id.Key], blocker) {
		c.target.Invalidate() // blocker was removed concurrently.
	}
	for _, other := range index.claims[c.id.Key] {
		previousField, blocked := other.blockedClaims[c]
		switch {
		case other == blocker && (!blocked || previousField != field):
			if other.blockedClaims == nil {
				other.blockedClaims = map[*claim]string{}
			}
			other.blockedClaims[c] = field
			other.target.Invalidate()
		case other != blocker && blocked:
			delete(other.blockedClaims, c)
			other.target.Invalidate()
		}
	}
}

// findBlockedOwner returns the first owner, by name and template index, whose claim c blocks. c may be nil.
func (index *claimIndex) findBlockedOwner(c *claim) (evaluate.ConflictingOwner, bool) {
	index.mu.Lock()
	defer index.mu.Unlock()
	if c == nil || len(c.blockedClaims) == 0 {
		return evaluate.ConflictingOwner{}, false
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(c.blockedClaims)), func(a, b *claim) int {
		return cmp.Or(cmp.Compare(a.owner.Name, b.owner.Name), cmp.Compare(a.owner.Template, b.owner.Template))
	})
	owner := first.owner
	owner.Field = c.blockedClaims[first]
	return owner, true
}
