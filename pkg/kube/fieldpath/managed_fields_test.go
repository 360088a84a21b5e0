package fieldpath

import (
	"slices"
	"testing"
)

func TestCountOwnedSteps(t *testing.T) {
	replicas := newPath("spec", "replicas")
	portName := newPath("ports", Item{Index: 1, Value: map[string]any{"port": int64(80), "protocol": "TCP"}}, "name")
	finalizer := newPath("finalizers", Item{Index: 1, Value: "a"})
	for name, test := range map[string]struct {
		path     Path
		fieldsV1 string
		expected int
	}{
		"owned field":               {replicas, `{"f:spec":{"f:replicas":{}}}`, 2},
		"first of two fields":       {replicas, `{"f:spec":{"f:replicas":{},"f:template":{}},"f:status":{"f:ready":{}}}`, 2},
		"sibling field":             {replicas, `{"f:spec":{".":{},"f:paused":{}}}`, 0},
		"atomic parent":             {replicas, `{"f:spec":{}}`, 1},
		"nested field":              {newPath("spec"), `{"f:spec":{"f:replicas":{}}}`, 1},
		"matching key":              {portName, `{"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{"f:name":{}}}}`, 3},
		"different key":             {portName, `{"f:ports":{"k:{\"port\":80,\"protocol\":\"UDP\"}":{"f:name":{}}}}`, 0},
		"other field of the item":   {portName, `{"f:ports":{"k:{\"port\":80}":{".":{},"f:port":{}}}}`, 0},
		"omitted zero key fields":   {portName, `{"f:ports":{"k:{\"id\":0,\"ip\":\"\",\"port\":80}":{"f:name":{}}}}`, 3},
		"omitted nonzero key field": {portName, `{"f:ports":{"k:{\"id\":1,\"port\":80}":{"f:name":{}}}}`, 0},
		"key of a scalar item":      {finalizer, `{"f:finalizers":{"k:{\"name\":\"\"}":{}}}`, 0},
		"matching value":            {finalizer, `{"f:finalizers":{"v:\"a\"":{}}}`, 2},
		"different value":           {finalizer, `{"f:finalizers":{"v:\"b\"":{}}}`, 0},
		"matching index":            {finalizer, `{"f:finalizers":{"i:1":{}}}`, 2},
		"different index":           {finalizer, `{"f:finalizers":{"i:0":{}}}`, 0},
		"empty set":                 {replicas, `{}`, 0},
		"truncated JSON":            {replicas, `{"f:spec":{"f:replicas":{}},`, 0},
		"no fieldsV1":               {replicas, ``, 0},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := test.path.CountOwnedSteps(test.fieldsV1); actual != test.expected {
				t.Errorf("%s.CountOwnedSteps(%s) = %d, expected %d", test.path, test.fieldsV1, actual, test.expected)
			}
		})
	}
}

func TestListOwnedKeys(t *testing.T) {
	for fieldsV1, expected := range map[string][]string{
		`{"f:metadata":{"f:labels":{".":{},"f:b":{},"f:a.b/c":{}}}}`: {"a.b/c", "b"},
		`{"f:metadata":{"f:labels":{"f:a":{".":{},"f:nested":{}}}}}`: {"a"},
		`{"f:metadata":{"f:annotations":{"f:a":{}}}}`:                nil,
		`not JSON`: nil,
	} {
		if actual := ListOwnedKeys(fieldsV1, "metadata", "labels"); !slices.Equal(actual, expected) {
			t.Errorf("ListOwnedKeys(%s) = %q, expected %q", fieldsV1, actual, expected)
		}
	}
}
