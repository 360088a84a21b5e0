package objects

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// WithNamespaceNameLabel returns a copy of set with the label that the API server adds to the Namespace called name.
func WithNamespaceNameLabel(set labels.Set, name string) labels.Set {
	return labels.Merge(set, labels.Set{corev1.LabelMetadataName: name})
}

// WithSelectorLabels returns a copy of o that selectors match by set instead of by its own labels. Its content is unchanged.
func (o *Object) WithSelectorLabels(set labels.Set) *Object {
	encoded, _ := json.Marshal(set) // A map of strings always encodes.
	selectable := *o
	selectable.labels = string(encoded)
	return &selectable
}
