package render

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

var errMultipleDocuments = errors.New(`yaml: expected one document, but there is content after a "---" separator`)

// parseSingleDocument is yaml.Unmarshal, except that it does not ignore the documents after the first, unless they are empty.
func parseSingleDocument(text []byte, root *yaml.Node) error {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	err := documents.Decode(root)
	for err == nil {
		var next yaml.Node
		if err = documents.Decode(&next); err == nil && len(next.Content) > 0 && next.Content[0].Tag != "!!null" {
			return errMultipleDocuments
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// checkIgnoredContent returns an error for a repeated key or a second document, which the YAML 1.1 parser would drop.
// That parser's strict mode also rejects a key that overrides a merged one. Syntax errors are left to it.
func checkIgnoredContent(text string) error {
	var root yaml.Node
	if err := parseSingleDocument([]byte(text), &root); err != nil && len(root.Content) > 0 {
		return err
	}
	return findDuplicateKey(&root)
}

func findDuplicateKey(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		seen := make(map[string]bool, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if key.Alias != nil {
				key = key.Alias
			}
			if seen[key.Value] && key.Tag != "!!merge" {
				return new(decoder).newDuplicateKeyError(node, node.Content[i], key.Value)
			}
			seen[key.Value] = true
		}
	}
	for _, child := range node.Content {
		if err := findDuplicateKey(child); err != nil {
			return err
		}
	}
	return nil
}
