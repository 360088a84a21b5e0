package compare

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestListsWithoutSchema(t *testing.T) {
	runCases(t, "Widget", "spec: {l: [", "]}", []comparisonCase{
		{mustHave, `c, a`, `a, b, c`, equal, ``},
		{mustHave, `c, d`, `a, b, c`, different, `a, b, c, d`},
		{mustHave, `a`, `a, a`, equal, ``},
		{mustHave, `a, a`, `a`, different, ``},
		{mustHave, `1`, `"1"`, different, `"1", 1`},
		{mustOnlyHave, `b, a`, `a, b`, equal, ``},
		{mustOnlyHave, `a`, `a, a`, needsDryRun, ``},
		{mustOnlyHave, `d, c, a`, `a, b, c`, different, `d, a, c`},
		{mustHave, `d, c`, `a, b, c`, different, `a, b, d, c`},
		{mustHave, `d, e, b, f`, `a, b, c`, different, `a, d, e, b, c, f`},
		{mustHave, `-a, "1", -b, "1"`, `-b, "1"`, different, ``},
		{mustOnlyHave, `d, a, c`, `a, b, c`, different, ``},
		{mustHave, `{a: 1}`, `{a: 1, b: 2}`, equal, ``},
		{mustOnlyHave, `{a: 1}`, `{a: 1, b: 2}`, needsDryRun, ``},
		{mustOnlyHave, `{a: 2}, {a: 1}`, `{a: 1, b: 2}, {a: 2, b: 2}`, needsDryRun, `{a: 1}, {a: 2}`},
		{mustHave, `{a: 2}`, `{a: 1, b: 2}`, different, `{a: 1, b: 2}, {a: 2}`},
		{mustHave, `{name: p, a: 2}`, `{name: m}, {name: p, a: 1, b: 2}`, different, `{name: m}, {name: p, a: 2, b: 2}`},
		{mustHave, `{name: p, a: 3}`, `{name: p, a: 1}, {name: p, a: 2}`, different, `{name: p, a: 1}, {name: p, a: 2}, {name: p, a: 3}`},
		{mustHave, `{a: 1}, {name: p, a: 2}`, `{name: p, a: 1}`, different, ``},
		{mustHave, `{l: [b]}`, `{l: [a, b]}`, equal, ``},
		{mustHave, `{l: [c]}`, `{l: [a, b]}`, different, `{l: [a, b]}, {l: [c]}`},
		{mustHave, `{a: 1, f: false, g: 0, h: [], i: null}`, `{a: 1, b: 2}`, needsDryRun, `{a: 1, b: 2, f: false, g: 0, h: [], i: null}`},
		{mustHave, `{a: 1, s: "", m: {}}`, `{a: 1}`, needsDryRun, ``},
		{mustHave, `{m: {}}`, `{a: 1}`, different, `{a: 1}, {m: {}}`},
		{mustHave, `{a: 1}, {a: 1, b: 2}`, `{a: 1, b: 2}, {a: 1, c: 3}`, equal, ``},
		{mustHave, `1Gi`, `1024Mi`, different, `1024Mi, 1Gi`},
		{mustHave, `[1]`, `[1, 2]`, different, `[1, 2], [1]`},
		{mustHave, `[1, 2]`, `[2, 1]`, different, `[2, 1], [1, 2]`},
		{mustOnlyHave, `[1, 2]`, `[2, 1]`, different, ``},
		{mustOnlyHave, `[2], [1]`, `[1], [2]`, equal, ``},
	})
}

func TestListsOfACustomKind(t *testing.T) {
	runCases(t, "Gadget", "spec: {", "}", []comparisonCase{
		{mustHave, `sizes: [{q: 1Gi}, {q: 1500Mi}]`, `sizes: [{q: 1024Mi}, {q: 1500Mi}]`, equal, ``},
		{mustHave, `ports: [{port: 53, to: b}]`, `ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP, to: a}]`,
			different, `ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP, to: b}]`},
		{mustHave, `ports: [{name: a, port: 2}]`, `ports: [{name: a, port: 1}]`, different,
			`ports: [{name: a, port: 1}, {name: a, port: 2}]`},
	})
	if NewSchemaFromCRD(parseObject(t, gadgetCRD), "v2") != nil {
		t.Error("an unknown version has a schema")
	}
}

func TestListsOfAPodTemplate(t *testing.T) {
	runCases(t, "Deployment", "spec: {template: {spec: {containers: [{name: app, ", "}]}}}", []comparisonCase{
		{mustHave, `args: [--tls]`, `args: [serve, --port, "80"]`, different, `args: [serve, --port, "80", --tls]`},
		{mustHave, `args: [b, a]`, `args: [a, b]`, equal, ``},
		{mustOnlyHave, `args: [b, a]`, `args: [a, b]`, different, ``},
		{mustOnlyHave, `command: [b, a]`, `command: [a, b]`, different, ``},
		{mustHave, `env: [{name: B, value: new}]`, `env: [{name: A}, {name: B, value: old}]`, different,
			`env: [{name: A}, {name: B, value: new}]`},
		{mustHave, `volumeMounts: [{name: a, mountPath: /b}]`, `volumeMounts: [{name: a, mountPath: /a}]`,
			different, `volumeMounts: [{name: a, mountPath: /a}, {name: a, mountPath: /b}]`},
		{mustHave, `volumeMounts: [{name: a, readOnly: true}]`, `volumeMounts: [{name: a, mountPath: /a}]`,
			different, `volumeMounts: [{name: a, mountPath: /a, readOnly: true}]`},
		{mustOnlyHave, `ports: [{containerPort: 2}, {containerPort: 1}]`,
			`ports: [{containerPort: 1, protocol: TCP}, {containerPort: 2, protocol: TCP}]`,
			needsDryRun, `ports: [{containerPort: 1}, {containerPort: 2}]`},
	})
	runCases(t, "Deployment", "spec: {template: {spec: {", "}}}", []comparisonCase{
		{mustHave, `initContainers: [{name: b, image: new}]`, `initContainers: [{name: a}, {name: b, image: old}]`,
			different, `initContainers: [{name: a}, {name: b, image: new}]`},
		{mustOnlyHave, `initContainers: [{name: b}, {name: a}]`, `initContainers: [{name: a}, {name: b}]`, different, ``},
		{mustOnlyHave, `initContainers: [{name: a}, {name: b}]`, `initContainers: [{name: a, resources: {}}, {name: b}]`, needsDryRun, ``},
		{mustOnlyHave, `containers: [{name: b}, {name: a}]`, `containers: [{name: a}, {name: b}]`, equal, ``},
		{mustHave, `hostNetwork: false, containers: [{name: b}]`, `containers: [{name: a}, {name: b}]`, needsDryRun,
			`hostNetwork: false, containers: [{name: a}, {name: b}]`},
		{mustHave, `tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 300}]`,
			`tolerations: [{key: a, effect: NoExecute, tolerationSeconds: 30}]`, different, ``},
		{mustHave, `tolerations: [{key: a, value: b}]`, `tolerations: [{key: a, value: c}]`, different,
			`tolerations: [{key: a, value: c}, {key: a, value: b}]`},
	})
}

func TestListsOfOtherBuiltinKinds(t *testing.T) {
	runCases(t, "Service", "spec: {ports: [", "]}", []comparisonCase{
		{mustHave, `{port: 80, targetPort: 90}`, `{port: 80, protocol: TCP, targetPort: 80}`, different,
			`{port: 80, protocol: TCP, targetPort: 90}`},
		{mustHave, `{port: 53, protocol: UDP}`, `{port: 53, protocol: TCP}`, different,
			`{port: 53, protocol: TCP}, {port: 53, protocol: UDP}`},
		{mustHave, `{name: http, port: 81}`, `{name: http, port: 80}`, different, ``},
	})
	runCases(t, "RoleBinding", "subjects: [", "]", []comparisonCase{
		{mustHave, `{kind: ServiceAccount, name: a, namespace: b}`, `{kind: ServiceAccount, name: a, namespace: c}`,
			different, `{kind: ServiceAccount, name: a, namespace: c}, {kind: ServiceAccount, name: a, namespace: b}`},
		{mustHave, `{name: a, namespace: b}`, `{kind: ServiceAccount, name: a, namespace: c}`,
			different, `{kind: ServiceAccount, name: a, namespace: c}, {name: a, namespace: b}`},
		{mustHave, `{kind: Group, name: a}`, `{kind: User, name: a}`, different, `{kind: User, name: a}, {kind: Group, name: a}`},
		{mustHave, `{kind: ServiceAccount, name: a, apiGroup: ""}`, `{kind: ServiceAccount, name: a}`, needsDryRun, ``},
	})
	runCases(t, "Role", "rules: [", "]", []comparisonCase{
		{mustHave, `{verbs: [get, list]}`, `{verbs: [get]}`, different, `{verbs: [get]}, {verbs: [get, list]}`},
		{mustOnlyHave, `{verbs: [list, get]}`, `{verbs: [get, list, delete]}`, needsDryRun, `{verbs: [get, list]}`},
	})
	runCases(t, "LimitRange", "spec: {limits: [", "]}", []comparisonCase{
		{mustHave, `{type: Container, default: {memory: 0.5Gi}}`, `{type: Container, default: {memory: 512Mi}}`, equal, ``},
		{mustHave, `{type: Container, default: {memory: 1Gi}}`, `{type: Container, default: {memory: 512Mi}}`, different, ``},
	})
	runCases(t, "NetworkPolicy", "spec: {ingress: [", "]}", []comparisonCase{
		// The live items are the definitions after server defaulting; appending the definitions again would never converge.
		{mustHave, `{ports: [{port: 80, protocol: null}]}`, `{ports: [{port: 80, protocol: TCP}]}`, needsDryRun, ``},
		{mustHave, `{from: [{ipBlock: {cidr: a, except: []}}]}`, `{from: [{ipBlock: {cidr: a}}]}`, needsDryRun, ``},
		{mustHave, `{from: [{podSelector: {matchLabels: {}}}]}`, `{from: [{podSelector: {}}]}`, needsDryRun, ``},
		// Merging these into the live items would change the meaning of an existing rule.
		{mustHave, `{from: [{podSelector: {}}]}`, `{from: [{ipBlock: {cidr: a}}]}`, different,
			`{from: [{ipBlock: {cidr: a}}]}, {from: [{podSelector: {}}]}`},
		{mustHave, `{from: [{podSelector: {matchLabels: {a: ""}}}]}`, `{from: [{podSelector: {}}]}`,
			different, `{from: [{podSelector: {}}]}, {from: [{podSelector: {matchLabels: {a: ""}}}]}`},
	})
	runCases(t, "Node", "spec: {taints: [", "]}", []comparisonCase{
		{mustHave, `{key: a, timeAdded: "2020-01-01T01:00:00+01:00"}`, `{key: a, timeAdded: "2020-01-01T00:00:00Z"}`, equal, ``},
		{mustHave, `{key: a, effect: NoSchedule, value: b}`, `{key: a, effect: NoSchedule, value: c}`, different, ``},
	})
}

func TestPreviewListsDesiredItemsFirst(t *testing.T) {
	d := Compile(parseObject(t, `grows: [c, b], stays: [b]`), mustHave, mustHave)
	actual := d.Preview(parseObject(t, `grows: [a, b], stays: [a, b]`), nil)
	if diff := cmp.Diff(parseObject(t, `grows: [c, b, a], stays: [a, b]`), actual); diff != "" {
		t.Error(diff)
	}
}

func TestEveryBuiltinKindHasASchema(t *testing.T) {
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if _, ok := goType.FieldByName("ObjectMeta"); ok && GetBuiltinSchema(gvk).Field("metadata").Field("labels") == nil {
			t.Errorf("%v has no schema", gvk)
		}
	}
}
