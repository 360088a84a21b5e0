package operatorpolicy

import (
	"context"
	"errors"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// Verb is the type of an Action.
type Verb string

// The values of Verb.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
	// Approve sets an InstallPlan's spec.approved.
	Approve Verb = "approve"
	// Relink sets a Subscription's status.currentCSV to its orphaned CSV.
	Relink Verb = "relink"
)

// Action is one write. Its names and contents may hold secrets that templates read.
type Action struct {
	Verb     Verb
	Resource objects.Resource
	// Key has an empty Name if the API server generates one.
	Key objects.Key
	// Live is the object as it was evaluated. It is nil for Create.
	Live *objects.Object
	// Content is the complete desired object. It is nil for Delete, and must not be modified.
	Content map[string]any
	// ApprovingPolicies are the other policies whose approval the write depends on.
	ApprovingPolicies []Revision
}

// ErrSuperseded means that a write was not sent, because a policy that it depends on was edited or deleted, or its gate has closed.
var ErrSuperseded = errors.New("the policy has changed")

func newDeleteAction(kind objects.Resource, live *objects.Object) Action {
	return Action{Verb: Delete, Resource: kind, Key: live.Key, Live: live}
}

// newPatchAction sets fields in the topLevelField of live, which is spec or status.
func newPatchAction(verb Verb, kind objects.Resource, live *objects.Object, topLevelField string, fields map[string]any) Action {
	content := live.Content()
	merged := map[string]any{}
	current, _ := content[topLevelField].(map[string]any)
	maps.Copy(merged, current)
	maps.Copy(merged, fields)
	content[topLevelField] = merged
	return Action{Verb: verb, Resource: kind, Key: live.Key, Live: live, Content: content}
}

// Perform sends the write, with the precondition that the object is still a.Live. It returns the resulting object,
// which is nil after a deletion unless finalizers block it.
func (a Action) Perform(ctx context.Context, server *objects.Store) (*objects.Object, error) {
	var options objects.WriteOptions
	switch a.Verb {
	case Create:
		return server.Create(ctx, a.Resource, a.Key.Namespace, a.Content, options)
	case Delete:
		remaining, err := server.Delete(ctx, a.Resource, a.Key, metav1.Preconditions{UID: &a.Live.UID}, options)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return remaining, err
	case Relink:
		options.Subresource = "status"
	}
	patch, err := compare.MergePatch(a.Live.Content(), a.Content)
	if err != nil {
		return nil, err
	}
	return server.Patch(ctx, a.Resource, a.Key, patch, options)
}
