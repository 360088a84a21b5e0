package policywatch

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// DecodeMetadata decodes a policy's TypeMeta and ObjectMeta.
func DecodeMetadata(policy *objects.Object) (typeMeta metav1.TypeMeta, meta metav1.ObjectMeta) {
	typeMeta.SetGroupVersionKind(policy.GroupVersionKind())
	_ = json.Unmarshal([]byte(policy.Field("metadata").Raw), &meta) // The API server has validated it.
	return typeMeta, meta
}

// DecodeStatus decodes a policy's status. It ignores fields that fail to decode, because the next evaluation overwrites them.
func DecodeStatus[S any](policy *objects.Object) (stored S) {
	_ = json.Unmarshal([]byte(policy.Field("status").Raw), &stored)
	return stored
}
