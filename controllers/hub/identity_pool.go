package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/oauth2"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	tokenLifetime = time.Hour
	tokenTimeout  = 30 * time.Second
)

// principal identifies a service account by key and UID. The zero value is the hub itself.
type principal struct {
	objects.Key
	uid types.UID
}

// identity holds a separate store for a principal's lookups, so that cached objects are not shared between principals.
type identity struct {
	principal
	store    *objects.Store
	cancel   context.CancelFunc
	refCount int
}

// identityPool holds each identity while the templates of at least one replica reference it.
type identityPool struct {
	ctx    context.Context
	config *rest.Config
	issuer rest.Interface

	mu          sync.Mutex
	byPrincipal map[principal]*identity
}

func newIdentityPool(ctx context.Context, config *rest.Config, issuer rest.Interface) *identityPool {
	return &identityPool{ctx: ctx, config: config, issuer: issuer, byPrincipal: map[principal]*identity{}}
}

func (i *identityPool) acquireIdentity(accountID principal) (*identity, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.byPrincipal[accountID] == nil {
		ctx, cancel := context.WithCancel(i.ctx)
		config := i.config
		if accountID != (principal{}) {
			config = rest.AnonymousClientConfig(config)
			tokens := transport.NewCachedTokenSource(tokenSource{ctx, i.issuer, accountID.Key})
			config.Wrap(transport.ResettableTokenSourceWrapTransport(tokens))
		}
		store, err := objects.NewStore(ctx, config)
		if err != nil {
			cancel()
			return nil, err
		}
		i.byPrincipal[accountID] = &identity{principal: accountID, store: store, cancel: cancel}
	}
	i.byPrincipal[accountID].refCount++
	return i.byPrincipal[accountID], nil
}

func (i *identityPool) releaseIdentity(entry *identity) {
	i.mu.Lock()
	defer i.mu.Unlock()
	entry.refCount--
	if entry.refCount == 0 {
		entry.cancel()
		delete(i.byPrincipal, entry.principal)
	}
}

func (i *identityPool) countWatches() (count float64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, entry := range i.byPrincipal {
		count += float64(entry.store.Stats().Watches)
	}
	return count
}

// tokenSource requests a service account's tokens from the TokenRequest API.
type tokenSource struct {
	ctx     context.Context
	issuer  rest.Interface
	account objects.Key
}

// Token implements oauth2.TokenSource.
func (t tokenSource) Token() (*oauth2.Token, error) {
	var request authenticationv1.TokenRequest
	result := t.issuer.Post().AbsPath("api/v1/namespaces", t.account.Namespace, serviceAccounts.Plural, t.account.Name, "token").
		SetHeader("Content-Type", "application/json").
		Body(fmt.Appendf(nil, `{"spec":{"expirationSeconds":%d}}`, tokenLifetime/time.Second)).
		Timeout(tokenTimeout).Do(objects.WithoutLogging(t.ctx))
	err := result.Error()
	if err == nil {
		body, _ := result.Raw()
		err = json.Unmarshal(body, &request)
	}
	if err != nil {
		// err is not wrapped: a Forbidden response to the hub's request must not be classified as one to the account's lookup.
		return nil, errors.New("requesting a token for " + t.account.String() + ": " + err.Error())
	}
	// The server may grant less than tokenLifetime. The token is renewed after half of the granted lifetime.
	return &oauth2.Token{
		AccessToken: request.Status.Token,
		Expiry:      time.Now().Add(time.Until(request.Status.ExpirationTimestamp.Time) / 2),
	}, nil
}
