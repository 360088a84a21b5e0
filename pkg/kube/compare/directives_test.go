package compare

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/policyagent/policy-agent/pkg/kube/fieldpath"
)

// parseDirectives parses text such as "ignore a.b; remove c".
func parseDirectives(t testReporter, text string) (directives []Directive) {
	t.Helper()
	for entry := range strings.SplitSeq(text, "; ") {
		kind, pathText, _ := strings.Cut(entry, " ")
		path, err := fieldpath.Parse(pathText)
		if err != nil {
			t.Fatalf("parsing %s: %v", pathText, err)
		}
		kinds := map[string]DirectiveKind{"ignore": Ignore, "remove": Remove, "replace": Replace}
		directives = append(directives, Directive{Kind: kinds[kind], Path: path, Text: pathText})
	}

	return directives
}

func TestDirectives(t *testing.T) {
	inContainers := func(text string) string { return "spec: {containers: [" + text + "]}" }
	for _, c := range []struct {
		kind       string
		mode       Mode
		directives string
		// An empty candidate means that live complies.
		desired, live, candidate string
	}{
		{"Deployment", mustHave, "ignore spec.replicas", "spec: {replicas: 1}", "spec: {replicas: 5}", ""},
		{"Deployment", mustHave, "ignore spec.replicas", "spec: {replicas: 1}", "", ""},
		{"Deployment", mustHave, "ignore spec.replicas",
			"spec: {replicas: 1, paused: true}", "spec: {replicas: 5}", "spec: {replicas: 5, paused: true}"},
		{"Widget", mustOnlyHave, "ignore spec.a.b", "spec: {c: 1}", "spec: {a: {b: 1}, c: 1}", ""},
		{"Widget", mustOnlyHave, "ignore spec.a.b", "spec: {c: 1}", "spec: {a: {b: 1, x: 1}, y: 1}", "spec: {a: {b: 1}, c: 1}"},
		{"Widget", mustOnlyHave, "ignore other", "spec: {c: 1}", "spec: {c: 1}, other: 1", ""},
		{"Widget", mustOnlyHave, "ignore metadata.labels.a", "spec: {}", "metadata: {labels: {a: x, b: x}}, spec: {}", ""},
		{"Widget", mustOnlyHave, "ignore metadata.labels.a",
			"metadata: {labels: {}}", "metadata: {labels: {a: x, b: x}}", "metadata: {labels: {a: x}}"},
		{"Widget", mustOnlyHave, "ignore status.a", "spec: {}", "spec: {}, status: {a: 1, b: 1}", ""},
		{"Secret", mustOnlyHave, "ignore stringData.a", "stringData: {a: x}", "data: {a: eg==}", ""},
		{"Pod", mustHave, "ignore spec.containers[*].image",
			inContainers("{name: a, image: x}, {name: b, image: x}"), inContainers("{name: a, image: z}"),
			inContainers("{name: a, image: z}, {name: b, image: x}")},
		{"Pod", mustHave, "ignore spec.containers[1].image",
			inContainers("{name: a, image: x}"), inContainers("{name: b}, {name: a, image: z}"), ""},
		{"Pod", mustOnlyHave, "ignore spec.containers[name=sidecar]",
			inContainers("{name: a}"), inContainers("{name: sidecar}, {name: a}, {name: b}"), inContainers("{name: sidecar}, {name: a}")},
		{"Pod", mustOnlyHave, "ignore spec.containers[*].args[=-v]",
			inContainers("{name: a, args: [p, q]}"), inContainers("{name: a, args: [p, -v, q]}"), ""},
		{"Service", mustHave, "ignore spec.ports[port=80,protocol=TCP].name",
			"spec: {ports: [{port: 80, name: a}]}", "spec: {ports: [{port: 80, protocol: TCP, name: b}]}", ""},
		{"Role", mustOnlyHave, "ignore rules[*].resourceNames",
			"rules: [{verbs: [get], resourceNames: [a]}, {verbs: [list]}]",
			"rules: [{verbs: [list]}, {verbs: [get], resourceNames: [b]}]", ""},

		{"Widget", mustHave, "remove metadata.labels.a", "", "metadata: {labels: {a: x, b: x}}", "metadata: {labels: {b: x}}"},
		{"Widget", mustHave, "remove metadata.labels.a; remove spec.a", "", "metadata: {labels: {b: x}}", ""},
		{"Widget", mustHave, "remove spec.args[=-v]; remove spec.args[=1]",
			"spec: {b: 1}", "spec: {args: [-v, p, 1, -v]}", "spec: {args: [p], b: 1}"},
		{"Pod", mustHave, "remove spec.containers[*].env[name=DEBUG]",
			"", inContainers("{name: a, env: [{name: DEBUG}, {name: B}]}, {name: b}"),
			inContainers("{name: a, env: [{name: B}]}, {name: b}")},
		{"PersistentVolume", mustOnlyHave, "remove spec.claimRef", "spec: {}", "spec: {claimRef: {name: a}}", "spec: {}"},

		{"Widget", mustHave, "replace spec.a", "spec: {a: {b: 1}}", "spec: {a: {b: 2, c: 1}, d: 1}", "spec: {a: {b: 1}, d: 1}"},
		{"Widget", mustHave, "replace spec.a", "spec: {a: [p, q]}", "spec: {a: [q, p]}", "spec: {a: [p, q]}"},
		{"Widget", mustHave, "replace spec.a", "spec: {a: [p, q]}", "spec: {a: [p, q], b: 1}", ""},
		{"Widget", mustHave, "replace spec.a", "spec: {a: [p]}", "spec: {}", "spec: {a: [p]}"},
		{"Widget", mustHave, "replace spec.a; ignore spec.a.c", "spec: {a: {b: 1}}", "spec: {a: {c: 1, d: 1}}", "spec: {a: {b: 1, c: 1}}"},
		{"Widget", mustHave, "replace metadata.labels", "metadata: {labels: {a: x}, annotations: {}}",
			"metadata: {labels: {a: x, b: x}, annotations: {c: x}}", "metadata: {labels: {a: x}, annotations: {c: x}}"},
		{"Widget", mustHave, "replace metadata.finalizers", "metadata: {finalizers: [a]}", "metadata: {}", "metadata: {finalizers: [a]}"},
		{"Service", mustHave, "replace spec", "spec: {type: ClusterIP}", "spec: {type: ClusterIP, clusterIP: 10.0.0.1}", ""},
		{"Pod", mustHave, "replace spec.containers",
			inContainers("{name: a}, {name: b}"), inContainers("{name: b}, {name: c}, {name: a}"), inContainers("{name: a}, {name: b}")},
		{"Pod", mustHave, "replace spec.containers[*].args",
			inContainers("{name: a, args: [p]}"), inContainers("{name: b, args: [q]}, {name: a, image: x, args: [q, p]}"),
			inContainers("{name: b, args: [q]}, {name: a, image: x, args: [p]}")},
	} {
		t.Run(c.directives+" of "+c.desired+" on "+c.live, func(t *testing.T) {
			parse := func(text string) map[string]any { return withKind(c.kind, parseObject(t, text)) }
			schema, live := getSchema(t, c.kind), parse(c.live)
			d := Compile(parse(c.desired), c.mode, c.mode).WithDirectives(parseDirectives(t, c.directives))
			for _, directive := range d.Directives() {
				if err := d.ValidateDirective(directive, schema); err != nil {
					t.Fatalf("ValidateDirective(%s): %v", directive.Text, err)
				}
			}

			var expected map[string]any
			if c.candidate != "" {
				expected = parse(c.candidate)
			}
			result := mustCompare(t, d, live, schema)
			if diff := cmp.Diff(expected, result.Candidate); diff != "" {
				t.Fatalf("candidate (-expected +actual):\n%s", diff)
			}
			if complies := expected == nil; result.NeedsUpdate == complies || d.Matches(live, schema) != complies {
				t.Errorf("NeedsUpdate is %t and Matches is %t", result.NeedsUpdate, d.Matches(live, schema))
			}
			if expected != nil && mustCompare(t, d, expected, schema).NeedsUpdate {
				t.Errorf("the candidate needs another update")
			}
			if diff := cmp.Diff(parse(c.desired), d.Manifest()); diff != "" {
				t.Errorf("Manifest (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestRemovedStatusFieldRequiresNoUpdate(t *testing.T) {
	d := Compile(withKind("Widget", nil), mustHave, mustHave).WithDirectives(parseDirectives(t, "remove status.error"))
	result := mustCompare(t, d, parseObject(t, "status: {error: x}"), nil)
	if result.NeedsUpdate || !result.StatusDiffers || result.Differences[0].Path.String() != "status.error" {
		t.Errorf("result is %+v", result)
	}
}

func TestRequiredContentOmitsEveryValueThatMayBeIgnored(t *testing.T) {
	const desired = "spec: {containers: [{name: a, image: x}, {name: b, image: x}]}"
	for directives, expected := range map[string]string{
		"ignore spec.containers[name=a].image":     "spec: {containers: [{name: a}, {name: b, image: x}]}",
		"ignore spec.containers[name=a]":           "spec: {containers: [{name: b, image: x}]}",
		"ignore spec.containers[5].image":          "spec: {containers: [{name: a}, {name: b}]}",
		"ignore spec.containers[stdin=true].image": "spec: {containers: [{name: a}, {name: b}]}",
		"ignore spec.containers[*]":                "",
	} {
		d := Compile(parseObject(t, desired), mustHave, mustHave).WithDirectives(parseDirectives(t, directives))
		if diff := cmp.Diff(parseObject(t, expected), d.RequiredContent(getSchema(t, "Pod"))); diff != "" {
			t.Errorf("%s (-expected +actual):\n%s", directives, diff)
		}
	}
}

func TestValidateDirective(t *testing.T) {
	const desired = "metadata: {labels: {a: x}}, spec: {containers: [{name: app, args: [-v]}]}"
	for _, c := range []struct{ kind, directives, expectedError string }{
		{"Pod", "ignore apiVersion", "apiVersion, kind"},
		{"Pod", "ignore kind", "apiVersion, kind"},
		{"Pod", "replace metadata", "apiVersion, kind"},
		{"Pod", "remove metadata.name", "apiVersion, kind"},
		{"Pod", "ignore metadata.namespace", "apiVersion, kind"},
		{"Pod", "remove metadata.uid", "only the API server writes"},
		{"Pod", "ignore spec.hostnam", "no field or list for step 2"},
		{"Pod", "ignore spec.hostname[*]", "no field or list for step 3"},
		{"Pod", "ignore spec.containers.image", "step 3 is in a list"},
		{"Pod", "ignore spec.containers[nme=app]", "do not have the key"},
		{"Pod", "ignore spec.containers[=app]", "do not have the key"},
		{"Widget", "ignore metadata.labels.a.b", "no field or list for step 4"},
		{"Widget", "ignore spec.any[*].thing", ""},
		{"Gadget", "ignore spec.port", "no field or list for step 2"},
		{"Gadget", "ignore spec.limits.cpu", ""},
		{"HorizontalPodAutoscaler", "ignore spec.metrics[resource.name=cpu].resource", ""},
		{"Pod", "remove spec.volumes[0].name", "an index"},
		{"Pod", "remove metadata.labels.a", "sets it"},
		{"Pod", "remove spec.containers[*].args[=-v]", "sets it"},
		{"Pod", "remove spec.containers[name=other]", ""},
		{"Pod", "remove spec.volumes; ignore spec.volumes[name=a]", "overlaps"},
		{"Pod", "remove spec.volumes[name=b]; ignore spec.volumes[name=a]", ""},
		{"Pod", "replace spec.volumes", "has no value"},
	} {
		d := Compile(withKind(c.kind, parseObject(t, desired)), mustHave, mustHave).WithDirectives(parseDirectives(t, c.directives))
		err := d.ValidateDirective(d.Directives()[0], getSchema(t, c.kind))
		if (err == nil) != (c.expectedError == "") || err != nil && !strings.Contains(err.Error(), c.expectedError) {
			t.Errorf("%s in a %s: the error is %v, expected %q", c.directives, c.kind, err, c.expectedError)
		}
	}
}

func TestIgnoredFieldKeepsItsLiveValue(t *testing.T) {
	checkProperty(t, func(t *rapid.T, desired, live map[string]any, s *Schema) {
		mode, field := modeGenerator.Draw(t, "mode"), keyGenerator.Draw(t, "field")
		d := Compile(desired, mode, mode).WithDirectives(parseDirectives(t, "ignore spec."+field))
		before, after := live["spec"].(map[string]any)[field], applyDefinition(t, d, live, s)["spec"].(map[string]any)[field]
		if !isIdentical(before, after) {
			t.Fatalf("spec.%s changed from %v to %v", field, before, after)
		}
	})
}
