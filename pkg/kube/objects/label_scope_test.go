package objects

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"
)

func TestSnapshotListsByLabelIndex(t *testing.T) {
	g := NewWithT(t)
	var items []*Object
	for _, item := range [][3]string{{"x", "a", `"app":"a"`}, {"x", "b", `"app":"b","tier":"1"`}, {"x", "c", ""}, {"y", "d", `"app":"a"`}} {
		text := fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":%q,"labels":{%s}}}`, item[0], item[1], item[2])
		o, err := Parse(Secrets.GroupVersionKind, text)
		g.Expect(err).NotTo(HaveOccurred())
		items = append(items, o)
	}
	snapshot := NewSnapshot([]Resource{Secrets}, items)

	for _, c := range []struct{ namespace, selector, expected string }{
		{"", "", "abcd"}, {"", "app=a", "ad"}, {"x", "app=a", "a"}, {"x", "app in (a,b,a)", "ab"},
		{"", "app in (a,b),tier", "b"}, {"x", "app!=a", "bc"}, {"", "!app", "c"}, {"z", "app=a", ""},
	} {
		selector, err := labels.Parse(c.selector)
		g.Expect(err).NotTo(HaveOccurred())
		list, err := snapshot.List(t.Context(), Secrets, c.namespace, selector)
		g.Expect(err).NotTo(HaveOccurred())
		var names []byte
		for _, o := range list {
			names = append(names, o.Name...)
		}
		g.Expect(string(names)).To(Equal(c.expected), "%+v", c)
	}
}
