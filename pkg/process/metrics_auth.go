package process

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const reviewTimeout = 10 * time.Second

// scrapeAuthorizer authenticates and authorizes metrics requests with TokenReviews and SubjectAccessReviews.
// controller-runtime's filter responds 500 instead of 401 to an invalid token, and caches an allow decision for 5 minutes.
type scrapeAuthorizer struct {
	tokens authenticationclient.TokenReviewInterface
	access authorizationclient.SubjectAccessReviewInterface
}

func newScrapeFilter(config *rest.Config, client *http.Client) (metricsserver.Filter, error) {
	// Unauthenticated callers cause review requests, so these are rate-limited regardless of the flags.
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 10, 20

	authentication, err := authenticationclient.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}

	authorization, err := authorizationclient.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}

	return scrapeAuthorizer{authentication.TokenReviews(), authorization.SubjectAccessReviews()}.wrapHandler, nil
}

func (a scrapeAuthorizer) wrapHandler(log logr.Logger, next http.Handler) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, err := a.authorizeRequest(r)
		if err != nil {
			log.Error(err, "Rejecting a request for metrics")
		}

		if status != http.StatusOK {
			http.Error(w, http.StatusText(status), status)

			return
		}

		next.ServeHTTP(w, r)
	}), nil
}

// authorizeRequest returns the HTTP status for r: http.StatusOK if the caller may read the path.
func (a scrapeAuthorizer) authorizeRequest(r *http.Request) (int, error) {
	credentials := strings.Fields(r.Header.Get("Authorization"))
	if len(credentials) != 2 || !strings.EqualFold(credentials[0], "Bearer") {
		return http.StatusUnauthorized, nil
	}

	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()

	token, err := a.tokens.Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: credentials[1]},
	}, metav1.CreateOptions{})
	if err != nil {
		return http.StatusInternalServerError, fmt.Errorf("reviewing the caller's token: %w", err)
	}

	if !token.Status.Authenticated {
		return http.StatusUnauthorized, nil
	}

	user := token.Status.User

	extra := make(map[string]authorizationv1.ExtraValue, len(user.Extra))
	for key, values := range user.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}

	access, err := a.access.Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: extra,
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: r.URL.Path},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return http.StatusInternalServerError, fmt.Errorf("reviewing the access of %s: %w", user.Username, err)
	}

	if !access.Status.Allowed {
		return http.StatusForbidden, nil
	}

	return http.StatusOK, nil
}
