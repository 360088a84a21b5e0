package objects

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
)

// parseScopes parses "a/x a/ /x /": one object, a namespace, a name in all namespaces, the whole kind.
func parseScopes(text string) (scopes []scope) {
	for field := range strings.FieldsSeq(text) {
		namespace, name, _ := strings.Cut(field, "/")
		scopes = append(scopes, scope{namespace, name})
	}
	return scopes
}

func TestSelectWatchScopes(t *testing.T) {
	const limit = 3
	for _, c := range []struct{ name, subscribed, rejected, selected string }{
		{"nothing", "", "", ""},
		{"few names", "a/x a/y b/z", "", "a/x a/y b/z"},
		{"one name in several namespaces", "a/x b/x c/x d/x a/y", "", "/x a/y"},
		{"a list covers names", "a/ a/x b/x", "", "a/ b/x"},
		{"the whole kind covers all", "/ a/ a/x", "", "/"},
		{"lists in few namespaces", "a/ b/ c/", "", "a/ b/ c/"},
		{"lists in many namespaces", "a/ b/ c/ d/", "", "/"},
		{"many names in one namespace", "a/w a/x a/y a/z", "", "a/"},
		{"many names in few namespaces", "a/w a/x a/y b/z", "", "a/ b/z"},
		{"many names in many namespaces", "a/w b/x c/y d/z", "", "/"},
		{"many cluster-scoped names", "/w /x /y /z", "", "/"},
		{"whole kind rejected", "a/v a/w b/x c/y d/z", "/", "a/ b/x c/y d/z"},
		{"namespace rejected", "a/w a/x a/y a/z", "/ a/", "a/w a/x a/y a/z"},
		{"name rejected", "a/x b/x", "/x", "a/x b/x"},
		{"a rejected list serves only itself", "a/ a/x", "a/", "a/ a/x"},
	} {
		selected, _ := selectWatchScopes(parseScopes(c.subscribed), limit, sets.New(parseScopes(c.rejected)...).Has)
		NewWithT(t).Expect(selected).To(Equal(sets.New(parseScopes(c.selected)...)), c.name)
	}
}

func TestEverySubscriptionIsServed(t *testing.T) {
	scopesGenerator := rapid.SliceOf(rapid.Custom(func(t *rapid.T) scope {
		part := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", ""})
		return scope{part.Draw(t, "namespace"), part.Draw(t, "name")}
	}))
	rapid.Check(t, func(t *rapid.T) {
		subscribed, rejected := scopesGenerator.Draw(t, "subscribed"), sets.New(scopesGenerator.Draw(t, "rejected")...)
		selected, _ := selectWatchScopes(subscribed, rapid.IntRange(1, 8).Draw(t, "limit"), rejected.Has)
		for _, s := range subscribed {
			if !selected.Has(findServingScope(s, selected.Has, rejected.Has)) {
				t.Fatalf("%v does not serve %v", selected, s)
			}
		}
		for s := range selected {
			if rejected.Has(s) && !slices.Contains(subscribed, s) {
				t.Fatalf("%v is rejected and has no subscription", s)
			}
		}
	})
}
