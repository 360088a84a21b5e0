package hubtemplates

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	policyKey = "policy.json"
	// plainKey marks a saved policy that contains no secret values. Otherwise secretsKey lists them.
	plainKey   = "free-of-secrets"
	secretsKey = "secrets.json"
)

type savedPolicy struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            json.RawMessage   `json:"spec"`
}

func buildSavedKey(policy *objects.Object) objects.Key {
	return objects.Key{Namespace: policy.Namespace, Name: string(policy.UID) + "-last-resolved"}
}

func newOwnerReference(policy *objects.Object) metav1.OwnerReference {
	apiVersion, kind := policy.GroupVersionKind().ToAPIVersionAndKind()
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: policy.Name, UID: policy.UID}
}

// decodeSecretKey returns the decoded value of key in secret, or an empty slice if either is absent.
func decodeSecretKey(secret *objects.Object, key string) []byte {
	if secret == nil {
		return nil
	}
	value, _ := base64.StdEncoding.DecodeString(secret.Field("data").Map()[key].Str)
	return value
}

// readSavedSpec returns the spec saved in secret, or nil if it was saved for another generation of policy.
func readSavedSpec(secret, policy *objects.Object) []byte {
	var saved savedPolicy
	if json.Unmarshal(decodeSecretKey(secret, policyKey), &saved) != nil || saved.Metadata.Generation != policy.Generation {
		return nil
	}
	return saved.Spec
}

// replaceSavedResult saves result or, if that fails, deletes the older one, which a hub outage would otherwise restore.
// If it returns an error, result must not be enforced and the caller must retry.
func (s *Session) replaceSavedResult(ctx context.Context, policy *objects.Object, result Result) error {
	err := retry.OnError(retry.DefaultRetry, apierror.IsStaleWrite, func() error { return s.saveResult(ctx, policy, result) })
	s.needsSave, s.savedIsStale = err != nil, false
	if err == nil {
		return nil
	}
	s.savedIsStale = s.deleteSavedResult(ctx, policy) != nil
	// An admission error may quote the Secret's data, so only the status reason is reported.
	cause := errors.New("the request failed")
	if reason := apierrors.ReasonForError(err); reason != metav1.StatusReasonUnknown {
		cause = errors.New(string(reason))
	}
	isPermanent := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsBadRequest(err)
	if s.savedIsStale || !isPermanent {
		return fmt.Errorf("failed to save the resolved hub templates in the Secret %s: %w", buildSavedKey(policy), cause)
	}
	klog.FromContext(ctx).Error(cause, "The resolved hub templates cannot be saved, so the policy will fail while the hub is unreachable",
		"secret", buildSavedKey(policy).String(), "specBytes", len(result.Spec))
	return nil
}

func (s *Session) saveResult(ctx context.Context, policy *objects.Object, result Result) error {
	secret, err := s.Local.Fetch(ctx, objects.Secrets, buildSavedKey(policy))
	if err != nil {
		return err
	}
	if s.lastSpec == nil {
		s.lastSpec = readSavedSpec(secret, policy)
	}
	owner := newOwnerReference(policy)
	encoded, err := json.Marshal(savedPolicy{
		APIVersion: owner.APIVersion, Kind: owner.Kind,
		Metadata: metav1.ObjectMeta{Name: policy.Name, Namespace: policy.Namespace, UID: policy.UID, Generation: policy.Generation},
		Spec:     result.Spec,
	})
	if err != nil {
		return err
	}
	data, version := map[string][]byte{policyKey: encoded}, ""
	if result.Secrets.IsSensitive() {
		data[secretsKey] = encodeSecrets(result)
	} else {
		data[plainKey] = []byte("true")
	}
	isKeyChanged := func(key string) bool { return !bytes.Equal(data[key], decodeSecretKey(secret, key)) }
	if !slices.ContainsFunc([]string{policyKey, plainKey, secretsKey}, isKeyChanged) {
		return nil
	}
	if secret != nil {
		version = secret.ResourceVersion
	}
	_, err = s.Local.PutSecret(ctx, buildSavedKey(policy), version, owner, data)
	return err
}

func (s *Session) loadSavedResult(ctx context.Context, policy *objects.Object) (Result, bool) {
	secret, _ := s.Local.Fetch(ctx, objects.Secrets, buildSavedKey(policy)) // If the read fails, the caller returns the rendering error.
	result := Result{Spec: readSavedSpec(secret, policy)}
	if result.Spec != nil && len(decodeSecretKey(secret, plainKey)) == 0 {
		result.Secrets = restoreSecrets(policy.Field("spec"), result.Spec, decodeSecretKey(secret, secretsKey))
	}
	return result, result.Spec != nil
}

// deleteSavedResult deletes the saved Secret, or empties it if deletion is forbidden, as in hosted mode.
func (s *Session) deleteSavedResult(ctx context.Context, policy *objects.Object) error {
	secret, err := s.Local.Fetch(ctx, objects.Secrets, buildSavedKey(policy))
	if err != nil || len(decodeSecretKey(secret, policyKey)) == 0 {
		return err
	}
	_, err = s.Local.Delete(ctx, objects.Secrets, secret.Key, metav1.Preconditions{UID: &secret.UID}, objects.WriteOptions{})
	if apierrors.IsForbidden(err) {
		_, err = s.Local.PutSecret(ctx, secret.Key, secret.ResourceVersion, newOwnerReference(policy), nil)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
