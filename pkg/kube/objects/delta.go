package objects

import (
	"strings"
	"unique"
)

const (
	// minDeltaBytes is the object size below which a copy is cheaper than a search for shared text.
	minDeltaBytes = 4 << 10
	// deltaBlockBytes is the length of the blocks by which the base's text is indexed.
	deltaBlockBytes = 128
	// maxLiteralBytes is the maximum length of an interned segment.
	maxLiteralBytes = 4 << 10
)

// Delta is an immutable Object that shares the text that it has in common with another version, its base.
// It retains memory in proportion to the change, not to the size of the object.
type Delta struct {
	// object has no text if segments is set.
	object   *Object
	segments []string
	// literals keeps the segments that the base lacks interned, because one definition adds the same text to many objects.
	literals []unique.Handle[string]
}

// NewDelta returns object as a Delta that retains the text of base, which may be nil. It returns nil if object is nil.
func NewDelta(base, object *Object) *Delta {
	if object == nil {
		return nil
	}
	if base == nil || len(object.text) < minDeltaBytes {
		return &Delta{object: object}
	}
	header := *object
	header.text = ""
	d := &Delta{object: &header}
	d.appendSegments(base.text, object.text)
	return d
}

// appendSegments splits text into substrings of base and literals. It takes linear time.
func (d *Delta) appendSegments(base, text string) {
	offsets := make(map[string]int, len(base)/deltaBlockBytes)
	// The iteration is backward so that a repeated block maps to its first offset, where the match can be longest.
	for offset := (len(base)/deltaBlockBytes - 1) * deltaBlockBytes; offset >= 0; offset -= deltaBlockBytes {
		offsets[base[offset:offset+deltaBlockBytes]] = offset
	}
	literalStart := measureCommonPrefix(base, text)
	d.segments = append(d.segments, base[:literalStart])
	for index := literalStart; index+deltaBlockBytes <= len(text); {
		offset, found := offsets[text[index:index+deltaBlockBytes]]
		if !found {
			index++
			continue
		}
		length := measureCommonPrefix(base[offset:], text[index:])
		d.appendLiteral(text[literalStart:index])
		d.segments = append(d.segments, base[offset:offset+length])
		index += length
		literalStart = index
	}
	d.appendLiteral(text[literalStart:])
}

// appendLiteral retains no reference to text, because unique.Make clones a string.
func (d *Delta) appendLiteral(text string) {
	for start := 0; start < len(text); start += maxLiteralBytes {
		literal := unique.Make(text[start:min(start+maxLiteralBytes, len(text))])
		d.literals = append(d.literals, literal)
		d.segments = append(d.segments, literal.Value())
	}
}

func measureCommonPrefix(a, b string) int {
	length := 0
	for length < len(a) && length < len(b) && a[length] == b[length] {
		length++
	}
	return length
}

// Object returns the complete object, or nil if d is nil. It may allocate a copy of the text, so the result should not be retained.
func (d *Delta) Object() *Object {
	if d == nil {
		return nil
	}
	if d.segments == nil {
		return d.object
	}
	object := *d.object
	object.text = strings.Join(d.segments, "")
	return &object
}

// Content is Object.Content. Its strings retain a copy of the whole text.
func (d *Delta) Content() map[string]any { return d.Object().Content() }
