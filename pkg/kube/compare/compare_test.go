package compare

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTopLevelFields(t *testing.T) {
	runCases(t, "Widget", "", "", []comparisonCase{
		{mustHave, `a: 1`, `a: 1, b: 2, apiVersion: example.com/v2`, equal, ``},
		{mustHave, `a: 2`, `a: 1, b: 2`, different, `a: 2, b: 2`},
		{mustOnlyHave, `a: 1`, `a: 1, b: 2, metadata: {name: x}, status: {c: 3}`, needsDryRun, `a: 1, metadata: {name: x}, status: {c: 3}`},
		{mustHave, `a: null`, `a: {b: 1}`, needsDryRun, ``},
		{mustHave, `a: {b: 1}`, `a: null`, different, ``},
		{mustHave, `a: x`, `a: {b: 1}`, needsDryRun, ``},
		{mustOnlyHave, `a: []`, ``, needsDryRun, ``},
		{mustOnlyHave, `a: null`, ``, needsDryRun, ``},
	})
	runCases(t, "ServiceAccount", "", "", []comparisonCase{
		{mustOnlyHave, ``, `secrets: [{name: a}], imagePullSecrets: [{name: b}]`, equal, ``},
		{mustOnlyHave, `secrets: []`, `secrets: [{name: a}]`, needsDryRun, ``},
	})
	const aggregated = `aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}`
	runCases(t, "ClusterRole", "", "", []comparisonCase{
		{mustOnlyHave, aggregated, aggregated + `, rules: [{verbs: [get]}]`, equal, ``},
		{mustOnlyHave, aggregated + `, rules: []`, aggregated + `, rules: [{verbs: [get]}]`, equal, ``},
		{mustOnlyHave, ``, aggregated + `, rules: [{verbs: [get]}]`, needsDryRun, ``},
	})
}

func TestMapsAndScalars(t *testing.T) {
	runCases(t, "Widget", "spec: {", "}", []comparisonCase{
		{mustHave, `a: {b: {c: 2}}`, `a: {b: {c: 1, d: 1}}, e: 1`, different, `a: {b: {c: 2, d: 1}}, e: 1`},
		{mustOnlyHave, `a: {b: 1}`, `a: {b: 1, c: 1}, d: [1]`, needsDryRun, ``},
		{mustHave, `a: 9007199254740993`, `a: 9007199254740992`, different, ``},
		{mustHave, `a: 1`, `a: "1"`, needsDryRun, ``},
		{mustHave, `a: true`, `a: "true"`, needsDryRun, ``},
		{mustHave, `a: "true"`, `a: true`, needsDryRun, ``},
		{mustHave, `a: "1.5"`, `a: 1.5`, needsDryRun, ``},
		{mustHave, `a: 1Gi`, `a: 1024Mi`, needsDryRun, ``},
		{mustHave, `a: 0.5`, `a: 500m`, needsDryRun, ``},
		{mustHave, `a: " a "`, `a: a`, different, ``},
		{mustHave, `a: false, b: 0, c: "", d: {}, e: [], f: null`, ``, needsDryRun, ``},
		{mustOnlyHave, `a: false`, ``, needsDryRun, ``},
		{mustOnlyHave, `a: {}`, ``, needsDryRun, ``},
		{mustOnlyHave, `a: [], b: null`, ``, equal, ``},
		{mustOnlyHave, `a: 1, l: []`, `a: 1, b: 2`, needsDryRun, ``},
		{mustOnlyHave, `a: 1, l: null`, `a: 1, b: 2`, needsDryRun, `a: 1`},
		{mustHave, `a: {}, b: []`, `a: {c: 1}, b: [1]`, equal, ``},
		{mustOnlyHave, `a: {}, b: []`, `a: {c: 1}, b: [1]`, needsDryRun, ``},
		{mustHave, `a: null`, `a: {b: 1}`, equal, ``},
		{mustOnlyHave, `a: null`, `a: {b: 1}`, needsDryRun, ``},
		{mustHave, `a: null, b: null`, `a: x, b: [1]`, needsDryRun, ``},
		{mustHave, `a: null`, `a: null`, equal, ``},
		{mustHave, `a: {b: 1}, c: x, d: [1]`, `a: x, c: {b: 1}, d: {b: 1}`, needsDryRun, ``},
	})
	runCases(t, "ConfigMap", "data: {", "}", []comparisonCase{
		{mustHave, `a: "1.10"`, `a: "1.1"`, different, ``},
		{mustHave, `a: "007"`, `a: "7"`, different, ``},
		{mustHave, `a: ""`, ``, different, ``},
		{mustOnlyHave, `a: x`, `a: x, b: z`, different, ``},
	})
	runCases(t, "Deployment", "spec: {", "}", []comparisonCase{
		{mustHave, `replicas: 0`, `replicas: 2`, different, ``},
		{mustHave, `paused: false`, ``, needsDryRun, ``},
		{mustHave, `strategy: {type: ""}`, `strategy: {type: RollingUpdate}`, needsDryRun, ``},
		{mustOnlyHave, `replicas: 1`, `replicas: 1, revisionHistoryLimit: 10`, needsDryRun, ``},
	})
}

func TestNumbersCompareByValue(t *testing.T) {
	for _, c := range []struct {
		a, b  any
		equal bool
	}{
		{int64(1), 1.0, true},
		{1.0, int64(1), true},
		{int64(1), 1.5, false},
		{int64(1<<53 + 1), float64(1 << 53), false},
		{int64(1<<63 - 1), float64(1 << 63), false},
	} {
		if actual := Compile(map[string]any{"a": c.a}, mustHave, mustHave).Matches(map[string]any{"a": c.b}, nil); actual != c.equal {
			t.Errorf("%#v matches %#v: %v", c.a, c.b, actual)
		}
	}
}

func TestQuantities(t *testing.T) {
	cases := []comparisonCase{
		{mustHave, `a: 1Gi, b: 0.5, c: 2, d: 1000m`, `a: 1024Mi, b: 500m, c: "2", d: "1"`, equal, ``},
		{mustHave, `a: 4`, `a: "2"`, different, ``},
		{mustHave, `a: 1e-999999999`, `a: "2"`, different, ``},
		{mustHave, `a: "1e-999999999"`, `a: "2"`, different, ``},
	}
	runCases(t, "ResourceQuota", "spec: {hard: {", "}}", cases)
	runCases(t, "Gadget", "spec: {limits: {", "}}", cases)
}

func TestMetadata(t *testing.T) {
	const applied = `kubectl.kubernetes.io/last-applied-configuration: x`
	runCases(t, "ConfigMap", "metadata: {", "}", []comparisonCase{
		{mustHave, `name: a, namespace: b, finalizers: [f]`, `name: c`, equal, ``},
		{mustHave, `labels: {a: b}`, `name: x, labels: {c: d}`, different, `name: x, labels: {a: b, c: d}`},
		{mustHave, `labels: {a: ""}`, ``, different, ``},
		{mustHave, `labels: null`, `labels: {a: b}`, equal, ``},
		{mustOnlyHave, ``, `labels: {a: b}, annotations: {a: b}`, equal, ``},
		{mustOnlyHave, `labels: {}`, `labels: {a: b}`, needsDryRun, ``},
		{mustOnlyHave, `annotations: {}`, ``, equal, ``},
		{mustOnlyHave, `annotations: {a: b}`, `annotations: {a: b, ` + applied + `}`, equal, ``},
		{mustOnlyHave, `annotations: {a: c}`, `annotations: {a: b, d: e, ` + applied + `}`, different,
			`annotations: {a: c, ` + applied + `}`},
		{mustHave, `annotations: {` + applied + `}`, ``, equal, ``},
		{mustOnlyHave, `annotations: {a: b}`, `annotations: {a: b, openshift.io/sa.scc.mcs: s0}`, different, ``},
	})
	runCases(t, "Namespace", "metadata: {", "}", []comparisonCase{
		{mustOnlyHave, `annotations: {a: b}`, `annotations: {c: d, openshift.io/sa.scc.mcs: s0}`, different,
			`annotations: {a: b, openshift.io/sa.scc.mcs: s0}`},
		{mustOnlyHave, `annotations: {openshift.io/sa.scc.mcs: s1}`, `annotations: {openshift.io/sa.scc.mcs: s0}`, different, ``},
		{mustOnlyHave, `labels: {a: b}`, `labels: {a: b, kubernetes.io/metadata.name: x}`, needsDryRun, ``},
	})
}

func TestMetadataHasItsOwnMode(t *testing.T) {
	desired := parseObject(t, `metadata: {labels: {a: b}}, data: {a: b}`)
	live := parseObject(t, `metadata: {labels: {a: b, c: d}}, data: {a: b, c: d}`)

	for modes, candidate := range map[[2]Mode]string{
		{mustHave, mustOnlyHave}: `metadata: {labels: {a: b}}, data: {a: b, c: d}`,
		{mustOnlyHave, mustHave}: `metadata: {labels: {a: b, c: d}}, data: {a: b}`,
	} {
		actual := mustCompare(t, Compile(desired, modes[0], modes[1]), live, nil).Candidate
		if diff := cmp.Diff(parseObject(t, candidate), actual); diff != "" {
			t.Errorf("modes %v:\n%s", modes, diff)
		}
	}
	if !Compile(desired, mustHave, mustOnlyHave).Matches(live, nil) {
		t.Error("Matches used metadataMode instead of mode")
	}
}

func TestSecretStringData(t *testing.T) {
	runCases(t, "Secret", "", "", []comparisonCase{
		{mustHave, `stringData: {a: one}`, `data: {a: b25l, b: dHdv}`, equal, ``},
		{mustHave, `stringData: {a: two}`, `data: {a: b25l, b: dHdv}`, different, `data: {a: dHdv, b: dHdv}`},
		{mustOnlyHave, `stringData: {a: one}`, `data: {a: b25l, b: dHdv}`, different, `data: {a: b25l}`},
		{mustOnlyHave, `stringData: {a: one}, data: {a: dHdv, b: dHdv}`, `data: {a: b25l, b: dHdv}`, equal, ``},
		{mustHave, `stringData: {a: "0123"}`, `data: {a: MTIz}`, different, `data: {a: MDEyMw==}`},
		{mustHave, `stringData: {a: 123}`, ``, different, ``},
		{mustHave, `data: {a: "b2\n5l\n"}`, `data: {a: b25l}`, equal, ``},
	})
	runCases(t, "Widget", "", "", []comparisonCase{{mustHave, `stringData: {a: one}`, `data: {a: b25l}`, different,
		`stringData: {a: one}, data: {a: b25l}`}})

	d := Compile(withKind("Secret", parseObject(t, `stringData: {a: one}`)), mustHave, mustHave)
	if !mustCompare(t, d, parseObject(t, `data: {a: b25l}`), nil).ViaStringData {
		t.Error("ViaStringData is false")
	}
}

func TestStatus(t *testing.T) {
	for _, c := range []struct {
		kind            string
		mode            Mode
		desired, live   string
		differs, update bool
		candidate       string
	}{
		{"Widget", mustHave, `status: {a: 1}`, `status: {a: 1, b: 2}`, false, false, ``},
		{"Widget", mustOnlyHave, `status: {a: 1}`, `status: {a: 1, b: 2}`, true, false, `status: {a: 1}`},
		{"Widget", mustHave, `status: {a: false}`, ``, true, false, `status: {a: false}`},
		{"Widget", mustHave, `spec: 2, status: {a: 2}`, `spec: 1, status: {a: 1}`, true, true, `spec: 2, status: {a: 2}`},
		{"Widget", mustHave, `status: {a: 0}`, `status: {b: 1}`, false, true, `status: {a: 0, b: 1}`},
		{"Widget", mustHave, `status: {}`, ``, false, true, `status: {}`},
		{"Deployment", mustHave, `status: {unavailableReplicas: 0}`, `status: {replicas: 1}`, false, false, ``},
		{"Deployment", mustHave, `status: {conditions: [{type: A, status: "True"}]}`, `status: {conditions: [{type: A, status: "False"}]}`,
			true, false, `status: {conditions: [{type: A, status: "True"}]}`},
		{"Pod", mustHave, `status: {containerStatuses: [{name: a, state: {running: {}}}]}`,
			`status: {containerStatuses: [{name: a, state: {}}]}`,
			true, false, `status: {containerStatuses: [{name: a, state: {running: {}}}]}`},
	} {
		d := Compile(parseObject(t, c.desired), c.mode, c.mode)
		result := mustCompare(t, d, parseObject(t, c.live), getSchema(t, c.kind))
		if !d.DeclaresStatus() || result.StatusDiffers != c.differs || result.NeedsUpdate != c.update ||
			!isIdentical(parseObject(t, c.candidate), result.Candidate) {
			t.Errorf("%s %s on %s: %+v", c.kind, c.desired, c.live, result)
		}
	}
}

func TestErrors(t *testing.T) {
	const (
		notString = `contains non-string value in the map under key "a": 1 is of the type int64, expected string`
		notMap    = ` is of the type <nil>, expected map[string]interface{}`
		mismatch  = `Error merging changes into key "data": object type of template and existing do not match`
	)
	for _, c := range []struct {
		mode                   Mode
		desired, live, message string
	}{
		{mustHave, `data: {a: b}`, `data: x`, mismatch},
		{mustOnlyHave, `data: [a]`, `data: {}`, mismatch},
		{mustHave, `metadata: {labels: {a: 1, b: 2}}`, ``, `invalid label, error: ` + notString},
		{mustHave, `metadata: {annotations: {a: 1}}`, `metadata: {annotations: {a: "1"}}`, `invalid annotation, error: ` + notString},
		{mustHave, `metadata: {labels: x}`, ``, `invalid label, error: x is of the type string, expected map[string]interface{}`},
		{mustHave, `metadata: {labels: null}`, ``, `invalid label, error: <nil>` + notMap},
		{mustOnlyHave, `metadata: {labels: null}`, `metadata: {labels: {a: b}}`, `invalid label, error: <nil>` + notMap},
		{mustHave, `stringData: {a: b}`, `data: hidden`, `Error accessing encoded data`},
		{mustHave, `stringData: {a: b}`, `metadata: {name: login}, data: {a: hidden!}`, `Error decoding secret: login`},
	} {
		_, err := Compile(withKind("Secret", parseObject(t, c.desired)), c.mode, c.mode).Compare(parseObject(t, c.live), nil)
		if err == nil || err.Error() != c.message {
			t.Errorf("%s on %s: error is %v, expected %s", c.desired, c.live, err, c.message)
		}
	}
	if Compile(parseObject(t, `metadata: {labels: {a: 1}}`), mustHave, mustHave).ValidateMetadata() == nil {
		t.Error("expected an error for a numeric label value")
	}
}

func TestWritesNullOnlyForCustomKinds(t *testing.T) {
	d := Compile(parseObject(t, `spec: {paused: null}`), mustHave, mustHave)
	live := parseObject(t, `spec: {paused: true}`)
	if !mustCompare(t, d, live, nil).WritesNull || mustCompare(t, d, live, getSchema(t, "Deployment")).WritesNull {
		t.Error("WritesNull must be true only for the custom kind")
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		kind          string
		mode          Mode
		desired, live string
		matches       bool
	}{
		{"Pod", mustHave, `spec: {hostNetwork: false, nodeName: "", nodeSelector: {}, volumes: [], priority: null}`, `spec: {}`, true},
		{"Pod", mustHave, `spec: {hostNetwork: false}`, `spec: {hostNetwork: true}`, false},
		{"Pod", mustHave, `spec: {automountServiceAccountToken: false}`, `spec: {}`, false},
		{"Pod", mustHave, `spec: {securityContext: {runAsUser: 0}}`, `spec: {securityContext: {}}`, false},
		{"Pod", mustHave, `spec: {volumes: [{hostPath: {}}]}`, `spec: {volumes: [{name: a, emptyDir: {}}]}`, false},
		{"Pod", mustHave, `spec: {volumes: [{hostPath: {}}]}`, `spec: {volumes: [{name: a}, {name: b, hostPath: {path: /}}]}`, true},
		{"Pod", mustHave, `spec: {containers: [{resources: {limits: {cpu: 0.5}}}]}`,
			`spec: {containers: [{resources: {limits: {cpu: 500m}}}]}`, true},
		{"Pod", mustHave, `spec: {misspelled: false}`, `spec: {}`, false},
		{"ConfigMap", mustHave, `data: {a: ""}`, `data: {b: c}`, false},
		{"ConfigMap", mustHave, `data: {a: ""}`, ``, false},
		{"ConfigMap", mustHave, `metadata: {labels: {a: ""}}`, ``, false},
		{"ConfigMap", mustHave, `metadata: {labels: {a: 1}}`, `metadata: {labels: {a: "1"}}`, false},
		{"ConfigMap", mustOnlyHave, `metadata: {labels: {a: b}}`, `metadata: {labels: {a: b, c: d}}`, false},
		{"ConfigMap", mustOnlyHave, `data: {a: b}`, `data: {a: b}, immutable: true`, true},
		{"ConfigMap", mustOnlyHave, `data: {a: b}`, `data: {a: b, c: d}`, false},
		{"Secret", mustHave, `stringData: {a: one}`, `data: {a: b25l, b: dHdv}`, true},
		{"Secret", mustHave, `stringData: {a: two}`, `data: {a: b25l}`, false},
		{"Role", mustHave, `rules: [{verbs: [list]}]`, `rules: [{verbs: [get]}, {verbs: [get, list]}]`, true},
		{"Widget", mustHave, `spec: {a: false}`, `spec: {}`, false},
		{"Widget", mustHave, `spec: {a: {}}`, `spec: {}`, false},
		{"Widget", mustHave, `spec: {a: [], b: null}, c: null`, `spec: {}`, true},
		{"Widget", mustHave, `status: {failed: 0}`, `status: {}`, true},
		{"Widget", mustHave, `status: {failed: 0}`, ``, false},
	} {
		d := Compile(withKind(c.kind, parseObject(t, c.desired)), c.mode, c.mode)
		live := parseObject(t, c.live)
		for field := range live {
			if !slices.Contains(d.Fields(), field) && c.mode == mustHave {
				delete(live, field)
			}
		}
		if actual := d.Matches(live, getSchema(t, c.kind)); actual != c.matches {
			t.Errorf("%s %s on %s: matches is %v", c.kind, c.desired, c.live, actual)
		}
	}
}

func TestUsesSchema(t *testing.T) {
	for desired, expected := range map[string]bool{
		`metadata: {labels: {a: "1"}}, spec: {a: b, c: true, d: [e]}`: false,
		`spec: {a: [{b: c}]}`: true,
		`spec: {a: 1Gi}`:      true,
		`spec: {a: [2]}`:      true,
	} {
		if actual := Compile(parseObject(t, desired), mustHave, mustHave).UsesSchema(); actual != expected {
			t.Errorf("%s: UsesSchema is %v", desired, actual)
		}
	}
}
