package hub

import (
	"context"
	"fmt"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
)

var serviceAccounts = objects.NewResource("v1", "ServiceAccount", "serviceaccounts", true)

// templateSources watches every object that one replica's hub templates depend on.
type templateSources struct {
	hub      *hub
	onChange func(objects.Change)
	// hubView reads the encryption key and the service account. Templates have no access to it.
	hubView objects.View
	// lookupView is a view of identity.store.
	identity   *identity
	lookupView objects.View
}

func (h *hub) openSources(onChange func(objects.Change)) *templateSources {
	return &templateSources{hub: h, onChange: onChange, hubView: h.store.View(onChange)}
}

func (s *templateSources) getEncryptionKey(ctx context.Context, cluster string) ([]byte, error) {
	return s.hub.keys.getOrCreateKey(ctx, s.hubView, cluster)
}

// getReader returns the reader for template lookups. It has the permissions of account or, if account has no name, of the hub.
func (s *templateSources) getReader(ctx context.Context, account objects.Key) (objects.Reader, error) {
	var accountID principal
	if account.Name != "" {
		serviceAccount, err := s.hubView.Get(ctx, serviceAccounts, account)
		if err != nil {
			return nil, transientError{fmt.Errorf("reading the service account %s: %w", account, err)}
		}
		if serviceAccount == nil {
			s.releaseIdentity()
			return nil, fmt.Errorf("the service account in hubTemplateOptions.serviceAccountName (%s) does not exist", account)
		}
		accountID = principal{account, serviceAccount.UID}
	}
	if s.identity == nil || s.identity.principal != accountID {
		s.releaseIdentity()
		identity, err := s.hub.identities.acquireIdentity(accountID)
		if err != nil {
			return nil, transientError{err}
		}
		s.identity, s.lookupView = identity, identity.store.View(s.onChange)
	}
	return hubtemplates.InterceptReadErrors(s.lookupView, markTransient), nil
}

func (s *templateSources) releaseUnused() {
	s.hubView.ReleaseUnused()
	if s.identity != nil {
		s.lookupView.ReleaseUnused()
	}
}

func (s *templateSources) releaseIdentity() {
	if s.identity != nil {
		s.lookupView.Close()
		s.hub.identities.releaseIdentity(s.identity)
		s.identity, s.lookupView = nil, nil
	}
}

func (s *templateSources) close() {
	s.hubView.Close()
	s.releaseIdentity()
}

// transientError is a failure that the policy did not cause and that a retry can resolve.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// markTransient wraps a read error in transientError unless the server rejected the read.
// The store retries a rejected read itself, and notifies the view when it succeeds.
func markTransient(err error) error {
	if apierror.IsReadRejected(err) {
		return err
	}
	return transientError{err}
}
