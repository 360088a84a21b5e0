package objects

import (
	"context"
	"encoding/base64"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PutSecret stores data in a Secret that is garbage-collected with owner, unless owner is the zero value. An empty
// resourceVersion creates the Secret; any other must be the current one.
func (s *Store) PutSecret(ctx context.Context, key Key, resourceVersion string, owner metav1.OwnerReference,
	data map[string][]byte,
) (*Object, error) {
	metadata := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, ResourceVersion: resourceVersion}
	if owner != (metav1.OwnerReference{}) {
		metadata.OwnerReferences = []metav1.OwnerReference{owner}
	}
	secret := map[string]any{"apiVersion": "v1", "kind": Secrets.Kind, "data": data, "metadata": metadata}
	if resourceVersion == "" {
		return s.Create(ctx, Secrets, key.Namespace, secret, WriteOptions{})
	}
	return s.Update(ctx, Secrets, key, secret, WriteOptions{})
}

// FoldStringData moves the stringData of a Secret's content into its data, as the API server does, and reports
// whether it did. It leaves content that the server would reject unchanged, and modifies no nested map.
func FoldStringData(content map[string]any) (folded bool) {
	if content["stringData"] == nil {
		delete(content, "stringData")
		return false
	}
	stringData, isMap := content["stringData"].(map[string]any)
	existingData, _ := content["data"].(map[string]any)
	if !isMap || existingData == nil && content["data"] != nil {
		return false
	}
	data := make(map[string]any, len(existingData)+len(stringData))
	maps.Copy(data, existingData)
	for key, value := range stringData {
		text, isString := value.(string)
		if !isString && value != nil {
			return false
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	content["data"] = data
	delete(content, "stringData")
	return true
}
