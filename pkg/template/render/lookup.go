package render

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/apierror"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

const (
	claimVersion = "cluster.open-cluster-management.io/v1alpha1"
	rolePrefix   = "node-role.kubernetes.io/"

	errNoKey  = constantError("the input is invalid: namespace, name, and key must be specified")
	errNoName = constantError("the input is invalid: namespace and name must be specified")

	// maxCachedLookupBytes limits the results of first-time lookups that one rendering caches.
	maxCachedLookupBytes = 32 << 20
)

// query identifies one read. An empty key.Name means a list request.
type query struct {
	kind     schema.GroupVersionKind
	key      objects.Key
	selector string
}

// queryResult is the result of a query. content is nil if the object does not exist.
type queryResult struct {
	resource objects.Resource
	content  map[string]any
	// cached is false if content was too large to cache, or the template may modify it.
	cached bool
}

// lookupError is a failed read. Its text quotes the call's arguments only in full, so RedactText can match them.
type lookupError struct {
	text  string
	cause error
}

func (e lookupError) Error() string { return e.text }
func (e lookupError) Unwrap() error { return e.cause }

func newLookupError(err error) error {
	if apierror.IsUnknownKind(err) {
		return lookupError{"one or more API resources are not installed on the API server", err}
	}
	return lookupError{err.Error(), err}
}

func newNotFoundError(resource objects.Resource, name string) error {
	return apierrors.NewNotFound(schema.GroupResource{Group: resource.Group, Resource: resource.Plural}, name)
}

// getRequiredObject reads a core/v1 object outside any rendering, and returns NotFound if it does not exist.
func getRequiredObject(ctx context.Context, reader objects.Reader, kind string, key objects.Key) (map[string]any, error) {
	result, err := executeQuery(ctx, reader, query{kind: schema.GroupVersionKind{Version: "v1", Kind: kind}, key: key}, nil)
	if err == nil && result.content == nil {
		err = newNotFoundError(result.resource, key.Name)
	}
	return result.content, err
}

func executeQuery(ctx context.Context, reader objects.Reader, q query, selector labels.Selector) (queryResult, error) {
	resource, err := reader.Resolve(ctx, q.kind)
	if err != nil {
		return queryResult{}, err
	}
	result := queryResult{resource: resource}
	if !resource.Namespaced {
		q.key.Namespace = ""
	}
	if q.key.Name != "" && (q.key.Namespace != "" || !resource.Namespaced) {
		object, err := reader.Get(ctx, resource, q.key)
		if err == nil && object != nil {
			result.content = object.Content()
		}
		return result, err
	}
	list, err := reader.List(ctx, resource, q.key.Namespace, selector)
	if err != nil {
		return result, err
	}
	if q.key.Name != "" {
		if i := slices.IndexFunc(list, func(o *objects.Object) bool { return o.Name == q.key.Name }); i >= 0 {
			result.content = list[i].Content()
		}
		return result, nil
	}
	items := make([]any, len(list))
	for i, object := range list {
		items[i] = object.Content()
	}
	result.content = map[string]any{"items": items}
	return result, nil
}

// findObjects executes a query, charges its cost and records the Secrets in its result.
func (r *run) findObjects(apiVersion, kind, namespace, name string, selectors ...string) (queryResult, error) {
	if apiVersion == "" || kind == "" {
		return queryResult{}, constantError("the apiVersion and kind are required")
	}
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return queryResult{}, err
	}
	q := query{kind: version.WithKind(kind), key: objects.Key{Namespace: r.resolveNamespace(namespace), Name: name}}
	var selector labels.Selector
	if name == "" && len(selectors) > 0 && selectors[0] != "" {
		q.selector = strings.Join(selectors, ",")
		r.consumeSteps(multiplySaturating(len(q.selector), callSteps))
		selector, err = labels.Parse(q.selector)
		if err != nil {
			return queryResult{}, err
		}
	}
	previous, repeated := r.lookups[q]
	if previous.cached {
		return previous, nil
	}

	r.consumeSteps(lookupSteps + (len(apiVersion)+len(kind)+len(namespace)+len(name))/scanRate)
	lookupStart := r.clock.Now()
	result, err := executeQuery(r.ctx, r.reader, q, selector)
	r.extendDeadline(lookupStart)
	if err != nil {
		return queryResult{}, newLookupError(err)
	}
	if items, _ := result.content["items"].([]any); name == "" {
		for _, item := range items {
			r.recordObjectSecrets(result.resource, item.(map[string]any))
		}
	} else if result.content != nil {
		r.recordObjectSecrets(result.resource, result.content)
	}
	r.cacheResult(q, result, repeated)
	return result, nil
}

// recordObjectSecrets makes the rendering sensitive if object is a Secret or is tainted.
func (r *run) recordObjectSecrets(resource objects.Resource, object map[string]any) {
	metadata, _ := object["metadata"].(map[string]any)
	id := taint.ID{Kind: resource.GroupKind()}
	id.Namespace, _ = metadata["namespace"].(string)
	id.Name, _ = metadata["name"].(string)
	r.recordSecrets(redact.FromSecret(object))
	r.recordSecrets(r.taints.FindSecretsIn(id, object, ""))
}

// cacheResult caches result and charges steps for it only if repeated is set, because the size
// of a first read depends on the cluster and not on the template.
func (r *run) cacheResult(q query, result queryResult, repeated bool) {
	var s valueSize
	_ = s.addValue(result.content, 0, math.MaxInt) // A partial size is sufficient.
	memory := s.bytes + s.nodes*4*slotBytes
	if repeated {
		r.consumeSteps(multiplySaturating(s.nodes, callSteps/3))
	}
	r.chargeLookupMemory(q, result.resource.Namespaced, memory)
	result.cached = !r.program.mutates && (repeated || r.cachedLookupBytes+memory <= maxCachedLookupBytes)
	if result.cached {
		r.cachedLookupBytes += memory
	} else {
		result = queryResult{}
	}
	if r.lookups == nil {
		r.lookups = map[query]queryResult{}
	}
	r.lookups[q] = result
}

func (r *run) resolveNamespace(namespace string) string {
	if namespace == "" {
		return r.defaultNamespace
	}
	return namespace
}

func (r *run) requireObject(apiVersion, kind, namespace, name string) (map[string]any, error) {
	result, err := r.findObjects(apiVersion, kind, namespace, name)
	if err == nil && result.content == nil {
		err = newLookupError(newNotFoundError(result.resource, name))
	}
	return result.content, err
}

func (r *run) lookup(apiVersion, kind, namespace, name string, selectors ...string) (map[string]any, error) {
	result, err := r.findObjects(apiVersion, kind, namespace, name, selectors...)
	if result.content == nil {
		return map[string]any{}, err
	}
	return result.content, err
}

func (r *run) getConfigMap(namespace, name string) (map[string]any, error) {
	object, err := r.requireObject("v1", "ConfigMap", namespace, name)
	if err != nil {
		return nil, fmt.Errorf("failed getting the ConfigMap %s from %s: %w", name, r.resolveNamespace(namespace), err)
	}
	return object, nil
}

func (r *run) getSecret(namespace, name string) (map[string]any, error) {
	object, err := r.requireObject("v1", "Secret", namespace, name)
	if err != nil {
		return nil, fmt.Errorf("failed to get the secret %s from %s: %w", name, r.resolveNamespace(namespace), err)
	}
	return object, nil
}

func getDataValue(object map[string]any, key string) string {
	data, _ := object["data"].(map[string]any)
	value, _ := data[key].(string)
	return value
}

func (r *run) fromConfigMap(namespace, name, key string) (string, error) {
	if r.resolveNamespace(namespace) == "" || name == "" || key == "" {
		return "", errNoKey
	}
	object, err := r.getConfigMap(namespace, name)
	return getDataValue(object, key), err
}

func (r *run) fromSecret(namespace, name, key string) (string, error) {
	if r.resolveNamespace(namespace) == "" || name == "" || key == "" {
		return "", errNoKey
	}
	object, err := r.getSecret(namespace, name)
	if err != nil || r.encryption == nil {
		return getDataValue(object, key), err
	}
	return r.encryption.Encrypt(getDataValue(object, key))
}

func (r *run) copyConfigMapData(namespace, name string) (string, error) {
	if r.resolveNamespace(namespace) == "" || name == "" {
		return "", errNoName
	}
	object, err := r.getConfigMap(namespace, name)
	if err != nil {
		return "", err
	}
	return encodeFlowJSON(object["data"])
}

func (r *run) copySecretData(namespace, name string) (string, error) {
	if r.resolveNamespace(namespace) == "" || name == "" {
		return "", errNoName
	}
	object, err := r.getSecret(namespace, name)
	if err != nil {
		return "", err
	}
	data, _ := object["data"].(map[string]any)
	if r.encryption == nil || data == nil {
		return encodeFlowJSON(data)
	}
	encrypted := make(map[string]string, len(data))
	for key := range data {
		encrypted[key], err = r.encryption.Encrypt(getDataValue(object, key))
		if err != nil {
			return "", err
		}
	}
	return encodeFlowJSON(encrypted)
}

var yamlUnsafeCharacter = compileLazily(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// encodeFlowJSON encodes value as JSON that a YAML parser decodes to the same value.
func encodeFlowJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return yamlUnsafeCharacter().ReplaceAllStringFunc(string(text), func(c string) string {
		return fmt.Sprintf(`\u%04x`, []rune(c)[0])
	}), err
}

func (r *run) fromClusterClaim(name string) (string, error) {
	if name == "" {
		return "", constantError("a claim name must be provided")
	}
	claim, err := r.requireObject(claimVersion, "ClusterClaim", "", name)
	spec, _ := claim["spec"].(map[string]any)
	value, _ := spec["value"].(string)
	return value, err
}

func (r *run) lookupClusterClaim(name string) (string, error) {
	if name != "" {
		if result, err := r.findObjects(claimVersion, "ClusterClaim", "", name); err != nil || result.content == nil {
			return "", err
		}
	}
	return r.fromClusterClaim(name)
}

func (r *run) getNodesWithExactRoles(roles ...string) (map[string]any, error) {
	var roleLabels []string
	for _, role := range roles {
		role = strings.TrimSpace(role)
		if role != "" {
			roleLabels = append(roleLabels, rolePrefix+role)
		}
	}
	if len(roleLabels) == 0 {
		return nil, constantError("the input is invalid: at least one name must be specified")
	}
	result, err := r.findObjects("v1", "Node", "", "", roleLabels...)
	if err != nil {
		return nil, err
	}
	nodes := slices.Clone(result.content["items"].([]any))
	r.consumeSteps(len(nodes) * callSteps)
	return map[string]any{"items": slices.DeleteFunc(nodes, func(node any) bool {
		metadata, _ := node.(map[string]any)["metadata"].(map[string]any)
		nodeLabels, _ := metadata["labels"].(map[string]any)
		for label := range nodeLabels {
			if strings.HasPrefix(label, rolePrefix) && label != rolePrefix+"worker" && !slices.Contains(roleLabels, label) {
				return true
			}
		}
		return false
	})}, nil
}

func (r *run) hasNodesWithExactRoles(roles ...string) (bool, error) {
	nodes, err := r.getNodesWithExactRoles(roles...)
	items, _ := nodes["items"].([]any)
	return len(items) > 0, err
}
