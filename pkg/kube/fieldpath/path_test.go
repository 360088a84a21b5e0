package fieldpath

import "testing"

// newPath builds a path from field names and Items.
func newPath(elements ...any) Path {
	var path Path
	for _, element := range elements {
		if item, isItem := element.(Item); isItem {
			path = append(path, Step{Item: &item})
		} else {
			path = append(path, Step{Field: element.(string)})
		}
	}
	return path
}

func TestPathFormatting(t *testing.T) {
	newKeyedPath := func(key ...KeyField) Path { return newPath("list", Item{Index: 2, Key: key}) }
	for name, test := range map[string]struct {
		path                          Path
		expected, expectedWithIndexes string
	}{
		"empty path":            {nil, ``, ``},
		"nested fields":         {newPath("spec", "a-b_C9"), `spec.a-b_C9`, `spec.a-b_C9`},
		"field with dots":       {newPath("labels", "a.b/c", "d"), `labels["a.b/c"].d`, `labels["a.b/c"].d`},
		"quoted first field":    {newPath("a b"), `["a b"]`, `["a b"]`},
		"empty field name":      {newPath("data", ""), `data[""]`, `data[""]`},
		"field with escapes":    {newPath("data", "a\"\n"), `data["a\"\n"]`, `data["a\"\n"]`},
		"non-ASCII field":       {newPath("data", "é"), `data["é"]`, `data["é"]`},
		"item without a key":    {newPath("rules", Item{Index: 2}, "verbs"), `rules[2].verbs`, `rules[2].verbs`},
		"nested lists":          {newPath("rows", Item{Index: 1}, Item{}), `rows[1][0]`, `rows[1][0]`},
		"single key":            {newKeyedPath(KeyField{"name", "app"}), `list[name=app]`, `list[2]`},
		"composite key":         {newKeyedPath(KeyField{"port", int64(80)}, KeyField{"tls", true}), `list[port=80,tls=true]`, `list[2]`},
		"key with punctuation":  {newKeyedPath(KeyField{"name", "a.b/c:d@e"}), `list[name=a.b/c:d@e]`, `list[2]`},
		"key with delimiters":   {newKeyedPath(KeyField{"name", "a,b=]"}), `list[name="a,b=]"]`, `list[2]`},
		"one empty key field":   {newKeyedPath(KeyField{"key", "a"}, KeyField{"value", ""}), `list[key=a]`, `list[2]`},
		"only empty key fields": {newKeyedPath(KeyField{"key", ""}), `list[2]`, `list[2]`},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := test.path.String(); actual != test.expected {
				t.Errorf("String() = %s, expected %s", actual, test.expected)
			}
			if actual := test.path.StringWithIndexes(); actual != test.expectedWithIndexes {
				t.Errorf("StringWithIndexes() = %s, expected %s", actual, test.expectedWithIndexes)
			}
		})
	}
}
