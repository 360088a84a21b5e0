package dryrun

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/policyagent/policy-agent/pkg/kube/manifests"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Comparison is the result of checking that a desired status is a subset of the actual status.
type Comparison struct {
	Matches bool   `json:"matches"`
	Lines   []Line `json:"lines"`
}

// Line is the result for one field of a Comparison.
type Line struct {
	Text    string `json:"text"`
	Matches bool   `json:"matches"`
	// Skipped is true if the values could not be compared, which counts as a mismatch.
	Skipped bool `json:"-"`
}

// ReadDesiredStatus reads a desired status from the YAML file at path.
func ReadDesiredStatus(path string) (map[string]any, error) {
	text, err := manifests.ReadText(path)
	if err != nil {
		return nil, err
	}
	var desired map[string]any
	if err := utilyaml.Unmarshal(text, &desired); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if desired == nil {
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	return desired, nil
}

// CompareWithDesired checks that desired is a subset of status.
func CompareWithDesired(desired map[string]any, status any) (*Comparison, error) {
	actual, err := convertToMap(status)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Lines: []Line{}}
	c.Matches = c.compareFields("", desired, actual, c)
	return c, nil
}

// addLine appends a Line, unless c is nil, and returns matches.
func (c *Comparison) addLine(matches bool, format string, args ...any) bool {
	if c != nil {
		c.Lines = append(c.Lines, Line{Text: fmt.Sprintf(format, args...), Matches: matches})
	}
	return matches
}

// compareFields compares two maps. It adds the lines for missing keys to missing, and all others to c.
func (c *Comparison) compareFields(path string, desired, actual map[string]any, missing *Comparison) bool {
	allMatch := true
	for _, key := range slices.Sorted(maps.Keys(desired)) {
		list, isList := desired[key].([]any)
		// A status omits empty fields.
		if _, found := actual[key]; !found && desired[key] != nil && (!isList || len(list) > 0) {
			allMatch = missing.addLine(false, "Key '%s' not found in result at path '%s'", key, path)
			continue
		}
		allMatch = c.compareValues(path+"."+key, key, desired[key], actual[key]) && allMatch
	}
	return allMatch
}

func (c *Comparison) compareValues(path, key string, desired, actual any) bool {
	switch desired := desired.(type) {
	case map[string]any:
		if fields, isMap := actual.(map[string]any); isMap {
			return c.compareFields(path, desired, fields, c)
		}
		return c.addLine(false, "The input status field '%s' is not the right type - expected '%T'", path, actual)
	case []any:
		list, isList := actual.([]any)
		if !isList && actual != nil {
			if c != nil {
				c.Lines = append(c.Lines, Line{Text: fmt.Sprintf("skip %s, %s is not array,", key, path), Skipped: true})
			}
			return false
		}
		if slices.ContainsFunc(desired, func(item any) bool { _, isMap := item.(map[string]any); return isMap }) {
			return c.compareElements(path, desired, list)
		}
		actual = list
	}
	if desiredText, actualText := fmt.Sprint(desired), fmt.Sprint(actual); desiredText != actualText {
		return c.addLine(false, "%s: '%s' does not match '%s'", path, desiredText, actualText)
	}
	return c.addLine(true, "%s: '%v' does match '%v'", path, desired, actual)
}

func (c *Comparison) compareElements(path string, desired, actual []any) bool {
	for i, item := range desired {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		fields, isMap := item.(map[string]any)
		found := isMap && slices.ContainsFunc(actual, func(candidate any) bool {
			candidateFields, isMap := candidate.(map[string]any)
			return isMap && (*Comparison)(nil).compareFields(itemPath, fields, candidateFields, c)
		})
		if !found {
			c.addLine(false, "%s does not match any elements", itemPath)
			return c.addLine(false, "%s does not match the elements", path)
		}
		c.addLine(true, "%s matches", itemPath)
	}
	return c.addLine(true, "%s matches", path)
}

// convertToMap converts a typed value to decoded JSON.
func convertToMap(value any) (content map[string]any, err error) {
	encoded, err := json.Marshal(value)
	if err == nil {
		err = utiljson.Unmarshal(encoded, &content)
	}
	return content, err
}
