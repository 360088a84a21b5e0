package tlsprofile

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

const (
	configMapName = "ocm-tls-profile"

	readTimeout   = 5 * time.Second
	retryInterval = 10 * time.Second
)

// Profile is the cluster's TLS profile, a ConfigMap, as it was when the process started.
type Profile struct {
	log       logr.Logger
	namespace string
	core      coreclient.CoreV1Interface
	reviews   authorizationclient.SelfSubjectAccessReviewInterface

	data map[string]string
	// accessReviewed is whether the access review has succeeded; allowed is its result.
	accessReviewed, allowed bool
}

// Load reads the profile in namespace. If it is absent, forbidden or unreachable, the defaults apply.
func Load(ctx context.Context, log logr.Logger, config *rest.Config, namespace string) (*Profile, error) {
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}

	authorization, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}

	p := &Profile{
		log:       log.WithValues("configMap", namespace+"/"+configMapName),
		namespace: namespace,
		core:      core,
		reviews:   authorization.SelfSubjectAccessReviews(),
	}
	p.data = p.readData(ctx)

	return p, nil
}

// Settings returns the profile's TLS settings, or the defaults if it is malformed.
func (p *Profile) Settings() Settings {
	settings, err := parseProfile(p.log, p.data)
	if err != nil {
		p.log.Error(err, "The TLS profile is malformed; using the default TLS settings")
	}

	return settings
}

// WaitForChange returns true once the ConfigMap's data differs from the loaded data.
// It returns false when ctx ends, or immediately if watching the ConfigMap is forbidden.
func (p *Profile) WaitForChange(ctx context.Context) bool {
	// The watch below detects changes, so the result of readData is not needed.
	err := wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		if !p.accessReviewed {
			p.readData(ctx)
		}

		return p.accessReviewed, nil
	})
	if err != nil || !p.allowed {
		return false
	}

	isAlreadyDeleted := func(store cache.Store) (bool, error) {
		return len(p.data) > 0 && len(store.ListKeys()) == 0, nil
	}
	hasChanged := func(event watch.Event) (bool, error) {
		if event.Type == watch.Deleted {
			return len(p.data) > 0, nil
		}

		configMap, ok := event.Object.(*corev1.ConfigMap)

		return ok && !maps.Equal(configMap.Data, p.data), nil
	}

	source := cache.NewListWatchFromClient(p.core.RESTClient(), "configmaps", p.namespace, newNameSelector())
	_, err = watchtools.UntilWithSync(ctx, source, &corev1.ConfigMap{}, isAlreadyDeleted, hasChanged)

	return err == nil
}

// newNameSelector is required on every request, because RBAC may allow only this ConfigMap's name.
func newNameSelector() fields.Selector {
	return fields.OneTermEqualSelector("metadata.name", configMapName)
}

func (p *Profile) readData(ctx context.Context) map[string]string {
	data, allowed, err := p.fetchData(ctx)
	p.accessReviewed, p.allowed = err == nil, allowed

	if err != nil && ctx.Err() == nil {
		p.log.Error(err, "Failed to read the TLS profile; using the default TLS settings until it can be read")
	} else if err == nil && !allowed {
		p.log.Info("Not allowed to list and watch the TLS profile; using the default TLS settings")
	}

	return data
}

func (p *Profile) fetchData(ctx context.Context) (data map[string]string, allowed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	for _, verb := range []string{"list", "watch"} {
		review, err := p.reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: verb, Resource: "configmaps", Namespace: p.namespace, Name: configMapName,
			}},
		}, metav1.CreateOptions{})
		if err != nil {
			return nil, false, fmt.Errorf("reviewing access for verb %s: %w", verb, err)
		}

		if !review.Status.Allowed {
			return nil, false, nil
		}
	}

	list, err := p.core.ConfigMaps(p.namespace).List(ctx, metav1.ListOptions{FieldSelector: newNameSelector().String()})
	if err != nil || len(list.Items) == 0 {
		return nil, true, err
	}

	return list.Items[0].Data, true, nil
}
