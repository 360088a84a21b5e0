package hubtemplates

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/render"
)

// ErrNoHub is returned for a policy with hub templates when no hub connection is configured.
var ErrNoHub = errors.New("the governance-standalone-hub-templating addon must be enabled to resolve hub templates on the managed cluster")

// Resolver resolves hub templates on the managed cluster. It holds the dependencies shared by the sessions of all policies.
type Resolver struct {
	// Hub is nil without access to a hub.
	Hub objects.Source
	// Local stores the last result of each policy. It is nil offline.
	Local       *objects.Store
	Engine      *render.Engine
	ClusterName string
}

// Result is a spec with its hub templates resolved.
type Result struct {
	Spec    []byte
	Secrets *redact.Set
	// Changed means that hub data made Spec differ from the previous result, including one saved before a restart.
	Changed bool
}

// Session resolves and watches one policy's hub templates. Only its onChange callback runs on other goroutines.
type Session struct {
	*Resolver
	view     objects.View
	outdated atomic.Bool

	compiledSource string
	template       *Template
	lastSpec       []byte
	// needsSave means that the saved result may differ from lastSpec.
	needsSave bool
	// savedIsStale means that the saved result is outdated and could not be deleted.
	savedIsStale bool
}

// Open starts a session for one policy. onChange is called when an object that its templates read changes.
func (r *Resolver) Open(onChange func()) *Session {
	session := &Session{Resolver: r, needsSave: true}
	if r.Hub != nil {
		session.view = r.Hub.View(func(objects.Change) {
			session.outdated.Store(true)
			onChange()
		})
	}
	return session
}

// HasTemplates reports whether policy has hub templates.
func HasTemplates(policy *objects.Object) bool {
	return render.HasHubTemplate(policy.Field("spec").Raw)
}

// ConsumeOutdated reports whether hub data changed since the previous call, and clears that flag.
func (s *Session) ConsumeOutdated() bool { return s.outdated.Swap(false) }

// Close stops watching the hub.
func (s *Session) Close() {
	if s.view != nil {
		s.view.Close()
	}
}

// Resolve returns the resolved spec of policy. While the hub is unreachable, it returns the result saved for the policy's generation.
func (s *Session) Resolve(ctx context.Context, policy *objects.Object) (Result, error) {
	if !HasTemplates(policy) {
		s.Close()
		return Result{Spec: []byte(policy.Field("spec").Raw)}, nil
	}
	if s.Hub == nil {
		return Result{}, ErrNoHub
	}
	isHubUnreachable := false
	reader := InterceptReadErrors(s.view, func(err error) error {
		isHubUnreachable = isHubUnreachable || !apierror.IsPermanentReadFailure(err) && !apierrors.IsUnauthorized(err)
		return err
	})
	result, err := s.renderSpec(ctx, reader, policy)
	s.view.ReleaseUnused()
	switch {
	case s.Local == nil || ctx.Err() != nil:
	case err == nil:
		if s.needsSave || !bytes.Equal(result.Spec, s.lastSpec) {
			if err = s.replaceSavedResult(ctx, policy, result); err != nil {
				result = Result{}
			}
		}
	case isHubUnreachable && !s.savedIsStale:
		if saved, found := s.loadSavedResult(ctx, policy); found {
			result, err = saved, nil
		}
	default:
		s.savedIsStale = s.deleteSavedResult(ctx, policy) != nil // The next rendering error retries the deletion.
		s.needsSave = true
	}
	result.Changed = err == nil && s.lastSpec != nil && !bytes.Equal(result.Spec, s.lastSpec)
	s.lastSpec = result.Spec
	return result, err
}

func (s *Session) renderSpec(ctx context.Context, reader objects.Reader, policy *objects.Object) (Result, error) {
	if source := policy.Field("spec").Raw; source != s.compiledSource || s.template == nil {
		spec, _ := policy.Project([]string{"spec"})["spec"].(map[string]any)
		template, err := compileTemplate(s.Engine, spec, nil)
		if err != nil {
			return Result{}, err
		}
		s.template, s.compiledSource = template, source
	}
	spec, secrets, err := s.template.Resolve(ctx, reader, Target{
		ClusterName: s.ClusterName,
		GetCluster:  func() (*objects.Object, error) { return getManagedCluster(ctx, reader, s.ClusterName) },
	})
	if err != nil {
		return Result{}, err
	}
	encoded, err := json.Marshal(spec)
	return Result{Spec: encoded, Secrets: secrets}, err
}

func getManagedCluster(ctx context.Context, reader objects.Reader, name string) (*objects.Object, error) {
	cluster, err := reader.Get(ctx, ManagedClusters, objects.Key{Name: name})
	if err == nil && cluster == nil {
		err = apierrors.NewNotFound(schema.GroupResource{Group: ManagedClusters.Group, Resource: ManagedClusters.Plural}, name)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to get the ManagedCluster %s for .ManagedClusterLabels: %w", name, err)
	}
	return cluster, nil
}
