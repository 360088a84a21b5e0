package objects

import "k8s.io/apimachinery/pkg/util/sets"

const (
	// maxWatchCount is the number of watches of one kind above which one wider watch is cheaper.
	maxWatchCount = 64
	// narrowingWatchCount replaces maxWatchCount after widening. The hysteresis prevents flapping at the limit.
	narrowingWatchCount = 16
	// clusterWatchNamespaceCount is the number of namespace watches that one cluster-wide watch replaces.
	clusterWatchNamespaceCount = 4
)

// selectWatchScopes returns scopes to watch that cover every subscribed scope. A rejected scope is
// selected only if it is itself subscribed. overWatchLimit is true if watching by name would exceed limit.
func selectWatchScopes(subscribed []scope, limit int, isRejected func(scope) bool) (selected sets.Set[scope], overWatchLimit bool) {
	subscribedSet := sets.New(subscribed...)
	required, namespaceCount := sets.Set[scope]{}, 0
	for s := range subscribedSet {
		if findServingScope(s, subscribedSet.Has, isRejected) == s {
			required.Insert(s)
			if s.Name == "" {
				namespaceCount++
			}
		}
	}
	wholeKind, canWatchAll := sets.New(scope{}), !isRejected(scope{})
	if namespaceCount >= clusterWatchNamespaceCount && canWatchAll {
		return wholeKind, false
	}
	byName := mergeScopes(required, isRejected, func(s scope) scope {
		if s.Name == "" {
			return s
		}
		return scope{Name: s.Name}
	})
	if len(byName) <= limit {
		return byName, false
	}
	byNamespace := mergeScopes(required, isRejected, func(s scope) scope { return scope{Namespace: s.Namespace} })
	switch {
	case len(byNamespace) >= clusterWatchNamespaceCount && canWatchAll:
		return wholeKind, true
	case len(byNamespace) < len(byName):
		return byNamespace, true
	}
	return byName, true
}

// mergeScopes replaces scopes that widen to the same scope with that scope, unless it is rejected.
func mergeScopes(scopes sets.Set[scope], isRejected func(scope) bool, widen func(scope) scope) sets.Set[scope] {
	scopeCounts := map[scope]int{}
	for s := range scopes {
		scopeCounts[widen(s)]++
	}
	merged := sets.Set[scope]{}
	for s := range scopes {
		if wider := widen(s); scopeCounts[wider] > 1 && !isRejected(wider) {
			s = wider
		}
		merged.Insert(s)
	}
	return merged
}

// findServingScope returns the widest available scope that contains s and is not rejected, or else s.
func findServingScope(s scope, isAvailable, isRejected func(scope) bool) scope {
	for wider := range iterateEnclosingScopes(s) {
		if isAvailable(wider) && !isRejected(wider) {
			return wider
		}
	}
	return s
}
