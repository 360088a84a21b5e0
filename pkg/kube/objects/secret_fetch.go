package objects

import (
	"context"

	"github.com/tidwall/gjson"
)

// FetchSecretsByName reads the Secret that key names, or those of that name in all namespaces if key has no namespace.
// It sends one request and bypasses the cache.
func (s *Store) FetchSecretsByName(ctx context.Context, key Key) ([]*Object, error) {
	if key.Namespace != "" {
		secret, err := s.client.get(ctx, Secrets, key)
		if secret == nil {
			return nil, err
		}
		return []*Object{secret}, nil
	}
	body, err := sendRequest(ctx, s.client.newCollectionRequest(Secrets, scope{Name: key.Name}), requestTimeout)
	if err != nil {
		return nil, err
	}
	var secrets []*Object
	for _, item := range gjson.GetBytes(body, "items").Array() {
		secret, err := Parse(Secrets.GroupVersionKind, []byte(item.Raw))
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}
