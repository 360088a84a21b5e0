package objects

import (
	"encoding/json"
	"encoding/json/jsontext"
	"testing"

	. "github.com/onsi/gomega"
)

func TestDiffStatus(t *testing.T) {
	for _, c := range []struct{ name, object, status, expectedPatch string }{
		{"equal", `{"status":{"a":1,"b":[2]}}`, `{"b":[2],"a":1}`, `{}`},
		{"no stored status", `{}`, `{"a":1}`, `{"a":1}`},
		{"null stored status", `{"status":null}`, `{"a":1}`, `{"a":1}`},
		{"changed and removed fields", `{"status":{"a":1,"b":{"c":2,"d":3},"e":4}}`, `{"a":1,"b":{"c":5}}`,
			`{"b":{"c":5,"d":null},"e":null}`},
	} {
		g := NewWithT(t)
		object, err := Parse(configMaps.GroupVersionKind, []byte(c.object))
		g.Expect(err).NotTo(HaveOccurred(), c.name)
		changes, err := DiffStatus(object, jsontext.Value(c.status))
		g.Expect(err).NotTo(HaveOccurred(), c.name)
		g.Expect(json.Marshal(changes)).To(MatchJSON(c.expectedPatch), c.name)
	}
}
