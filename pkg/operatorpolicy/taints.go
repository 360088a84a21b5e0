package operatorpolicy

import (
	"context"
	"encoding/json"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// addTaints taints the Subscription and the OperatorGroup of a musthave policy that was rendered with a secret.
func (ds *DesiredState) addTaints(taints *taint.Registry) {
	if !ds.secrets.IsSensitive() || ds.isMustNotHave() {
		return
	}
	ds.addTaint(taints, Subscriptions, ds.key(), ds.subscription)
	if ds.group != nil {
		// Without a name, the taint applies to every OperatorGroup in the namespace.
		ds.addTaint(taints, OperatorGroups, objects.Key{Namespace: ds.key().Namespace, Name: ds.group.Name}, ds.group)
	}
}

func (ds *DesiredState) addTaint(taints *taint.Registry, kind objects.Resource, key objects.Key, spec any) {
	var content map[string]any
	encoded, _ := json.Marshal(spec) // It was decoded from JSON.
	_ = json.Unmarshal(encoded, &content)
	flags := taint.InValues
	if taint.HasSecretKey(content, ds.secrets) {
		flags |= taint.InKeys
	}
	if ds.secrets.RedactName(key.Name) != key.Name {
		flags |= taint.InName
	}
	if ds.secrets.RedactName(key.Namespace) != key.Namespace {
		flags |= taint.InNamespace
	}
	taints.Add(taint.ID{Kind: kind.GroupKind(), Key: key}, flags, ds.secrets)
}

// addLiveSecrets adds to ds.secrets the values in the spec of the tainted Subscription and OperatorGroups that ds does not have.
// Another policy or an earlier rendering may have read them from a Secret, and OLM and the API server quote them.
func (ds *DesiredState) addLiveSecrets(ctx context.Context, cluster Cluster) {
	secrets := ds.secrets
	// A failed read is reported by Decide, which repeats it.
	subscription, _ := cluster.Objects.Get(ctx, Subscriptions, ds.key())
	groups, _ := cluster.Objects.List(ctx, OperatorGroups, ds.key().Namespace, nil)
	for kind, liveObjects := range map[objects.Resource][]*objects.Object{Subscriptions: {subscription}, OperatorGroups: groups} {
		for _, live := range liveObjects {
			if live == nil {
				continue
			}
			id := taint.ID{Kind: kind.GroupKind(), Key: live.Key}
			flags := cluster.Taints.Flags(id)
			if flags == 0 {
				continue
			}
			known, isComplete := cluster.Taints.KnownSecrets(id)
			secrets = redact.Union(secrets, known)
			if isComplete {
				continue
			}
			ds.hasUnknownSecrets = true
			publicText, _ := json.Marshal([]any{ds.subscription, ds.group, ds.versions}) // They were decoded from JSON.
			secrets = redact.Union(secrets, redact.FromTaintedObject(live.Project([]string{"spec"}), flags.Has(taint.InKeys), string(publicText)))
			if flags.Has(taint.InName) && kind == OperatorGroups {
				secrets = redact.Union(secrets, redact.FromValues(live.Name))
			}
		}
	}
	ds.secrets = secrets
}
