package render

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/policyagent/policy-agent/pkg/kube/yamlsize"
)

// ParseRaw reads object-templates-raw text that has no templates, as YAML 1.1.
// Its errors are safe to put in a policy's status.
func ParseRaw(text string) (any, error) {
	if estimateDecodingBytes([]byte(text)) > smallRenderingBytes {
		_ = acquireLargeRenderingLock(context.Background()) // It fails only if the context is canceled.
		defer releaseLargeRenderingLock()
	}
	var value any
	err := checkAliases(text)
	if err == nil {
		err = checkIgnoredContent(text)
	}
	if err == nil {
		err = kubeyaml.Unmarshal([]byte(text), &value)
	}
	if err != nil {
		detail := err.Error()
		if newRawSourceRedactor(text, nil)().secrets.IsSensitive() {
			detail = redactYAMLError(detail)
		}
		return nil, &statusError{"Error parsing object-templates-raw YAML: " + shortenDetail(detail), err}
	}
	return value, nil
}

// checkAliases rejects text whose expanded aliases exceed the limits.
func checkAliases(text string) error {
	if !strings.Contains(text, "*") || !strings.Contains(text, "&") {
		return nil
	}
	size, err := yamlsize.Measure([]byte(text))
	if err != nil {
		return err
	}
	return checkExpandedSize(size)
}

func checkExpandedSize(size yamlsize.Size) error {
	switch {
	case size.Depth > maxValueDepth:
		return newValueDepthError()
	case size.ScalarBytes > maxOutputBytes:
		return newOutputSizeError()
	case size.NodeCount > maxNodes:
		return newNodeCountError()
	}
	return nil
}

// countNodes returns an approximate upper bound on the number of nodes in YAML or JSON text.
func countNodes[T string | []byte](text T) (nodes int) {
	// In a flow mapping, an entry without a colon has an implicit null value.
	mayBeInMapping, hasColon := false, false
	for i := range len(text) {
		switch text[i] {
		case ',':
			nodes++
			if mayBeInMapping && !hasColon {
				nodes++
			}
			hasColon = false
		case '[':
			nodes++
		case '{':
			nodes++
			mayBeInMapping = true
		case '?':
			nodes += 2
		case ':':
			nodes += 2
			hasColon = true
		case '-':
			if i+1 < len(text) && text[i+1] <= ' ' {
				nodes++
			}
		}
	}
	return nodes
}

// decodeOutput decodes YAML 1.2 text into JSON values. It walks yaml.Node trees in order
// to keep timestamps as strings, expand placeholders and limit alias expansion.
func decodeOutput(text []byte, placeholderValues []string) (any, error) {
	if len(text) > maxNodes/2 && countNodes(text) > maxNodes {
		return nil, newNodeCountError()
	}
	var root yaml.Node
	if err := parseSingleDocument(text, &root); err != nil {
		return nil, err
	}
	if len(root.Content) == 0 {
		return nil, nil
	}
	d := decoder{placeholderValues: placeholderValues}
	return d.decodeValue(root.Content[0], 0)
}

type decoder struct {
	placeholderValues []string
	nodes, bytes      int
}

func (d *decoder) decodeValue(node *yaml.Node, depth int) (any, error) {
	d.nodes++
	if d.nodes > maxNodes {
		return nil, newNodeCountError()
	}
	if depth > maxValueDepth {
		return nil, newValueDepthError()
	}
	switch node.Kind {
	case yaml.AliasNode:
		return d.decodeValue(node.Alias, depth+1)
	case yaml.MappingNode:
		return d.decodeMapping(node, depth)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			list[i], err = d.decodeValue(item, depth+1)
			if err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return d.decodeScalar(node)
}

func (d *decoder) decodeMapping(node *yaml.Node, depth int) (map[string]any, error) {
	object := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		value, err := d.decodeValue(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		keyNode := node.Content[i]
		if keyNode.Tag == "!!merge" {
			if list, ok := value.([]any); ok {
				merged = append(merged, list...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		key, err := d.decodeKey(keyNode)
		if err != nil {
			return nil, err
		}
		if _, repeated := object[key]; repeated {
			return nil, d.newDuplicateKeyError(node, keyNode, key)
		}
		object[key] = value
	}
	for _, item := range merged {
		defaults, ok := item.(map[string]any)
		if !ok {
			return nil, errors.New("yaml: map merge requires map or sequence of maps as the value")
		}
		d.nodes += len(defaults) // Nested merges copy each key once per level.
		if d.nodes > maxNodes {
			return nil, newNodeCountError()
		}
		for key, value := range defaults {
			if _, set := object[key]; !set {
				object[key] = value
			}
		}
	}
	return object, nil
}

func (d *decoder) decodeKey(node *yaml.Node) (string, error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind != yaml.ScalarNode {
		return "", fmt.Errorf("yaml: line %d: invalid map key", node.Line)
	}
	return d.decodeString(node)
}

func (d *decoder) newDuplicateKeyError(mapping, duplicate *yaml.Node, key string) error {
	first := duplicate
	for i := 0; i < len(mapping.Content) && first == duplicate; i += 2 {
		if earlier, _ := d.decodeKey(mapping.Content[i]); earlier == key {
			first = mapping.Content[i]
		}
	}
	return &yaml.TypeError{Errors: []string{
		fmt.Sprintf("line %d: mapping key %q already defined at line %d", duplicate.Line, key, first.Line),
	}}
}

func (d *decoder) decodeString(node *yaml.Node) (string, error) {
	text, err := expandPlaceholders(node.Value, d.placeholderValues, maxOutputBytes-d.bytes)
	d.bytes += len(text)
	if d.bytes > maxOutputBytes {
		return "", newOutputSizeError()
	}
	return text, err
}

func (d *decoder) decodeScalar(node *yaml.Node) (any, error) {
	text, err := d.decodeString(node)
	if err != nil || node.Tag == "!!str" || node.Tag == "!!timestamp" {
		return text, err
	}
	var value any
	typed := *node
	typed.Value = text
	if err := typed.Decode(&value); err != nil {
		return nil, err
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, fmt.Errorf("json: unsupported value: %v", number)
		}
		if number == math.Trunc(number) && math.Abs(number) < 1<<63 {
			return int64(number), nil
		}
	}
	return value, nil
}
