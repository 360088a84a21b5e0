package dryrun

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func TestCompareWithDesired(t *testing.T) {
	status := map[string]any{"count": 2, "names": []string{"a", "b"}, "items": []map[string]any{{"id": 1}, {"id": 2, "ok": true}}}
	for _, c := range []struct {
		desired string
		matches bool
		lines   []string
	}{
		{`{count: "2", names: [a, b]}`, true, []string{".count: '2' does match '2'", ".names: '[a b]' does match '[a b]'"}},
		{`{names: [b, a]}`, false, []string{".names: '[b a]' does not match '[a b]'"}},
		{`{items: [{ok: true}]}`, true,
			[]string{"Key 'ok' not found in result at path '.items[0]'", ".items[0] matches", ".items matches"}},
		{`{items: [{id: 3}, {id: 1}]}`, false, []string{".items[0] does not match any elements", ".items does not match the elements"}},
		{`{other: 1}`, false, []string{"Key 'other' not found in result at path ''"}},
		{`{count: [1]}`, false, []string{"skip count, .count is not array,"}},
		{`{count: {a: 1}}`, false, []string{"The input status field '.count' is not the right type - expected 'int64'"}},
		{`{names: []}`, false, []string{".names: '[]' does not match '[a b]'"}},
		{`{count: null}`, false, []string{".count: '<nil>' does not match '2'"}},
		{`{none: [], nothing: null}`, true, []string{".none: '[]' does match '[]'", ".nothing: '<nil>' does match '<nil>'"}},
	} {
		g := NewWithT(t)
		var desired map[string]any
		g.Expect(yaml.Unmarshal([]byte(c.desired), &desired)).To(Succeed())
		comparison, err := CompareWithDesired(desired, status)
		g.Expect(err).NotTo(HaveOccurred())
		var lines []string
		for _, line := range comparison.Lines {
			lines = append(lines, line.Text)
		}
		g.Expect(lines).To(Equal(c.lines), c.desired)
		g.Expect(comparison.Matches).To(Equal(c.matches), c.desired)
	}
}
