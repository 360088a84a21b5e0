package operatorpolicy

import (
	"reflect"
	"slices"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// maxSecretHistory limits the memory use of a policy whose rendered templates keep changing.
const maxSecretHistory = 8

// SecretHistory retains the sensitive values of one policy's previous renderings, because OLM's objects still contain
// a value for a while after its Secret has changed. The zero value is ready to use.
type SecretHistory struct{ states []*DesiredState }

// MergeSecrets records ds, and returns a copy of it that also redacts the values of previous renderings.
func (h *SecretHistory) MergeSecrets(ds *DesiredState) *DesiredState {
	merged := *ds
	if ds.secrets.IsSensitive() {
		h.states = append(slices.DeleteFunc(h.states, ds.hasSameSpec), ds)
		h.states = slices.Delete(h.states, 0, max(0, len(h.states)-maxSecretHistory))
	}
	secretSets := make([]*redact.Set, len(h.states))
	for n, state := range h.states {
		secretSets[n] = state.secrets
	}
	merged.secrets = redact.Union(secretSets...)
	return &merged
}

func (ds *DesiredState) hasSameSpec(other *DesiredState) bool {
	return reflect.DeepEqual(ds.subscription, other.subscription) && reflect.DeepEqual(ds.group, other.group) &&
		slices.Equal(ds.versions, other.versions)
}
