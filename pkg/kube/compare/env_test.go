package compare

import (
	"slices"
	"testing"
)

func TestEnvLists(t *testing.T) {
	const (
		host, url, other = `{name: HOST, value: db}`, `{name: URL, value: "$(HOST)/a"}`, `{name: X, value: x}`
		on, off          = `{name: TLS, value: "on"}`, `{name: TLS, value: "off"}`
		fromSecret       = `{name: TLS, valueFrom: {secretKeyRef: {name: a, key: b}}}`
	)
	cases := []comparisonCase{
		{mustHave, host + "," + url, other + "," + url, different, other + "," + host + "," + url},
		{mustHave, host + "," + url + "," + other, other + "," + host, different, other + "," + host + "," + url},
		{mustHave, host + "," + url, url + "," + host, equal, ``},
		{mustOnlyHave, host + "," + url, url + "," + host, different, ``},
		{mustOnlyHave, url + "," + host, host + "," + url, different, ``},
		{mustOnlyHave, host + "," + url + "," + other, other + "," + host + "," + url, equal, ``},
		{mustHave, on, on + "," + other + "," + off, different, on + "," + other + "," + on},
		{mustHave, on + "," + other, on + "," + other + "," + off, different, on + "," + other + "," + on},
		{mustHave, on, off + "," + on, equal, ``},
		{mustHave, off + "," + on, off, different, ``},
		{mustOnlyHave, off + "," + on, on + "," + off, different, ``},
		{mustHave, fromSecret, on, different, ``},
		{mustHave, on, fromSecret, different, ``},
		{mustHave, `{name: TLS, value: ""}`, fromSecret, different, ``},
		{mustHave, fromSecret, `{name: TLS, valueFrom: {fieldRef: {fieldPath: a}}}`, different, ``},
	}
	for _, kind := range []string{"Deployment", "Widget"} {
		runCases(t, kind, "spec: {template: {spec: {containers: [{name: app, env: [", "]}]}}}", cases)
	}
	// In a list of another shape, a repeated name does not override.
	runCases(t, "Widget", "spec: {env: [", "]}", []comparisonCase{
		{mustHave, `{name: a, zone: b}`, `{name: a, zone: b}, {name: a, zone: c}`, equal, ``},
	})

	for desired, live := range map[string]string{on: on + "," + off, `{name: TLS, value: ""}`: fromSecret} {
		parse := func(env string) map[string]any { return parseObject(t, "spec: {containers: [{env: ["+env+"]}]}") }
		if Compile(parse(desired), mustHave, mustHave).Matches(parse(live), getSchema(t, "Pod")) {
			t.Errorf("%s matches %s", desired, live)
		}
	}
}

func TestEnvReferences(t *testing.T) {
	for value, expected := range map[string][]string{
		"$(A):$(B)": {"A", "B"}, "$$(A)": nil, "$$$(A)": {"A"}, "$(A": nil, "$A$(B)$": {"B"}, "": nil,
	} {
		if actual := slices.Collect(iterateReferences(map[string]any{"value": value})); !slices.Equal(actual, expected) {
			t.Errorf("%q refers to %q, expected %q", value, actual, expected)
		}
	}
}
