package manifests

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAliasExpansionIsLimitedAcrossDocuments(t *testing.T) {
	g := NewWithT(t)
	// Each of the two large documents adds 10 MB.
	largeAliases := "s: &s " + strings.Repeat("x", 100_000) + "\nl: [" + strings.Repeat("*s,", 100) + "]\n"
	documents, errs := Decode("f", []byte(strings.Join([]string{
		buildConfigMap("a") + largeAliases,
		buildConfigMap("b") + largeAliases,
		buildConfigMap("c") + "s: &s x\nl: [*s]\n",
		`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "d"}, "data": {"a": "&a *a \/"}} null` + "\n",
	}, "---\n")))

	g.Expect(getNames(documents)).To(Equal([]string{"a", "c", "d"}))
	g.Expect(errs).To(ConsistOf(And(MatchError(errAliasLimit), HaveField("Index", 2))))
}
