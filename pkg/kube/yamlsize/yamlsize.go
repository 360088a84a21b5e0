// Package yamlsize measures what a YAML document expands to, without expanding it.
// The YAML libraries limit the nodes that aliases add, but not their bytes.
package yamlsize

import (
	"math"

	"go.yaml.in/yaml/v3"
)

// Unbounded is the value at which each field of a Size saturates. An alias to its own ancestor reaches it.
const Unbounded = math.MaxInt32 / 2

// Size is the size of a document with every alias replaced by the node that it refers to.
type Size struct {
	NodeCount, ScalarBytes, Depth int
}

// Measure returns the expanded size of the first document in text, in time proportional to the length of text.
func Measure(text []byte) (Size, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return Size{}, err
	}
	return MeasureTree(&root), nil
}

// MeasureTree is Measure for a parsed document.
func MeasureTree(root *yaml.Node) Size { return measureNode(root, map[*yaml.Node]Size{}) }

// measureNode relies on an anchor preceding its aliases, so an alias that is not in anchored yet refers to an ancestor.
func measureNode(node *yaml.Node, anchored map[*yaml.Node]Size) Size {
	if node.Alias != nil {
		if size, found := anchored[node.Alias]; found {
			return size
		}
		return Size{NodeCount: Unbounded, ScalarBytes: Unbounded, Depth: Unbounded}
	}
	size := Size{NodeCount: 1, ScalarBytes: min(len(node.Value), Unbounded)}
	for _, child := range node.Content {
		childSize := measureNode(child, anchored)
		size.NodeCount = min(size.NodeCount+childSize.NodeCount, Unbounded)
		size.ScalarBytes = min(size.ScalarBytes+childSize.ScalarBytes, Unbounded)
		size.Depth = min(max(size.Depth, childSize.Depth+1), Unbounded)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
