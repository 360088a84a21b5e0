package objects

import (
	"reflect"
	"testing"
)

func TestProjectByShape(t *testing.T) {
	type m = map[string]any
	list := []any{m{"a": "1", "b": "2"}}
	object, err := FromContent(m{"spec": m{"in": m{"a": "1", "b": "2"}, "whole": m{"a": "1"}, "list": list, "text": "x", "out": "x"},
		"data": m{"a": "1"}, "status": "x"})
	if err != nil {
		t.Fatal(err)
	}
	shape := m{"spec": m{"in": m{"a": ""}, "whole": nil, "list": []any{m{"a": ""}}, "text": m{}, "absent": ""}}
	expected := m{"spec": m{"in": m{"a": "1"}, "whole": m{"a": "1"}, "list": list, "text": "x"}, "data": m{"a": "1"}}
	if actual := object.ProjectByShape([]string{"spec", "data"}, shape); !reflect.DeepEqual(actual, expected) {
		t.Errorf("ProjectByShape returned %v, expected %v", actual, expected)
	}
}
