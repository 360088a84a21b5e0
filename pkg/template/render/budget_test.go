package render

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// renderWithLowBudget renders text with only 900,000 steps left, so that an unbounded template fails quickly.
func renderWithLowBudget(t *testing.T, text string) error {
	compiled, err := NewEngine(nil).CompileRaw(text, Options{})
	if err != nil {
		return err
	}
	r := compiled.acquireRun(t.Context(), input{reader: newClusterReader(), context: struct{ Object object }{object{}}})
	defer r.releaseRun()
	r.steps = maxSteps - 900_000
	if err := r.execute(); err != nil {
		return err
	}
	_, err = decodeOutput(r.output.Bytes(), r.placeholderValues)
	return err
}

func TestUnboundedTemplatesExceedLimits(t *testing.T) {
	const steps, sizeLimit, depthLimit = "steps", "value of more than", "contains itself"
	const dag = `{{ $l := list 1 }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}`
	const megabyte = `{{ $m := repeat 1000000 "a" }}`
	aliases := "a0: &a0 " + strings.Repeat("x", 10_000) + "\n"
	for i := range 30 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range [][2]string{
		{`{{ range 1000000000000 }}{{ end }}`, steps},
		{`{{ define "r" }}{{ template "r" }}{{ end }}{{ template "r" }}`, "levels deep"},
		{`{{ define "r" }}{{ if . }}{{ template "r" (sub . 1) }}{{ template "r" (sub . 1) }}{{ end }}{{ end }}{{ template "r" 99 }}`,
			steps},
		{`{{ repeat 3000000000 "x" }}`, sizeLimit},
		{`{{ until 3000000000 }}`, sizeLimit},
		{`{{ seq -3000000000 }}`, sizeLimit},
		{`{{ untilStep 0 9223372036854775807 9223372036854775806 }}`, sizeLimit},
		{`{{ indent 3000000000 "x" }}`, sizeLimit},
		{`{{ nindent 3000000000 "x" }}`, sizeLimit},
		{`{{ randAlpha 3000000000 }}`, steps},
		{`{{ $s := "x" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`, sizeLimit},
		{`{{ $s := "1" }}{{ $t := toDate "2006-01-02" "2020-12-12" }}{{ range 99 }}{{ $s = $t.Format $s }}{{ end }}`, steps},
		{`{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}`, sizeLimit},
		{dag + `{{ $l }}`, sizeLimit},
		{dag + `{{ eq $l $l }}`, sizeLimit},
		{dag + `{{ dict $l 1 }}`, sizeLimit},
		{dag + `{{ slice $l $l }}`, sizeLimit},
		{dag + `{{ deepCopy $l }}`, sizeLimit},
		{`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ toString $d }}`, depthLimit},
		{`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ merge $d $d }}`, depthLimit},
		{`{{ $_ := set .Object "d" .Object }}{{ range . }}{{ end }}`, depthLimit},
		{`{{ printf "%999999d" (until 1000) }}`, sizeLimit},
		{`{{ printf "%*d" 999999 (until 1000) }}`, sizeLimit},
		{megabyte + `{{ printf (repeat 999 "%[1]s") $m }}`, sizeLimit},
		{megabyte + `{{ replace "" $m (repeat 99 "b") }}`, sizeLimit},
		{megabyte + `{{ join $m (until 99) }}`, sizeLimit},
		{megabyte + `{{ wrapWith 1 $m (repeat 99 "b") }}`, sizeLimit},
		{megabyte + `{{ split "" $m }}`, sizeLimit},
		{megabyte + `{{ regexReplaceAll "" (repeat 99 "b") $m }}`, sizeLimit},
		{megabyte + `{{ range 99 }}{{ $m }}{{ end }}`, "of output"},
		{`{{ regexFindAll "a*b|a" (repeat 100000 "a") -1 }}`, steps},
		{`{{ regexMatch (repeat 999 "a{999}") "" }}`, sizeLimit},
		{`{{ uniq (until 100000) }}`, steps},
		{`{{ range 999 }}{{ bcrypt "x" }}{{ end }}`, steps},
		{`{{ range 999 }}{{ genPrivateKey "rsa" }}{{ end }}`, steps},
		{`{{ range 999 }}{{ derivePassword 1 "long" "a" "b" "c" }}{{ end }}`, steps},
		{`{{ range $i := 999999 }}{{ lookup "v1" "Node" "" (print $i) }}{{ end }}`, steps},
		{`[{{ repeat 2000000 "1," }}]`, "nodes"},
		{aliases, "of output"},
		{"{{ fromYaml `" + aliases + "` }}", "of output"},
		{strings.Repeat("{{ if 1 }}", 1001) + strings.Repeat("{{ end }}", 1001), "nests actions"},
		{strings.Repeat("{{ 1 }}", maxActions+1), "actions"},
	} {
		err := renderWithLowBudget(t, c[0])
		if limit, ok := errors.AsType[*LimitError](err); !ok || !strings.Contains(limit.Error(), c[1]) {
			t.Errorf("%.200s: got %.200v; expected a limit on %q", c[0], err, c[1])
		}
	}
	if _, err := ParseRaw("b: 1\nb: 2\n" + aliases); err == nil || !strings.Contains(err.Error(), "of output") {
		t.Error("aliases in text without templates were expanded")
	}
}

func TestMergeOfSharedMapsTerminates(t *testing.T) {
	err := renderWithLowBudget(t, `{{ $a := dict "k" 1 }}{{ merge (dict "p" $a "q" $a) (dict "p" (dict "x" $a) "q" $a) | len }}`)
	if err != nil {
		t.Error(err)
	}
}

func TestRetainedMemoryIsLimited(t *testing.T) {
	_, err := renderWithDefaults(`{{ $l := list }}{{ range 100 }}{{ $l = append $l (repeat 8000000 "x") }}{{ end }}`)
	if err == nil || !strings.HasSuffix(err.Error(), "holds more than 128 MiB of memory") {
		t.Errorf("got %v", err)
	}
}

func TestTimeLimitAndCancellation(t *testing.T) {
	compiled, err := NewEngine(nil).CompileRaw(`{{ range 1000000000000 }}{{ end }}`, Options{})
	if err != nil {
		t.Fatal(err)
	}
	r := compiled.acquireRun(t.Context(), input{})
	r.deadline = time.Time{}
	if err := r.execute(); err == nil || !strings.HasSuffix(err.Error(), "runs for more than 20s") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := compiled.Render(ctx, nil, Target{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// slowReader advances clock by latency on each Get.
type slowReader struct {
	objects.Reader
	clock   *clocktesting.FakeClock
	latency time.Duration
}

func (r slowReader) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	r.clock.Step(r.latency)
	return r.Reader.Get(ctx, resource, key)
}

func TestLookupLatencyDoesNotCountTowardTimeLimit(t *testing.T) {
	fakeClock := clocktesting.NewFakeClock(time.Unix(0, 0))
	engine := NewEngine(nil)
	engine.clock = fakeClock
	// The loop costs more than clockInterval steps, so the deadline is checked after the lookup.
	compiled, err := engine.CompileRaw(`{{ fromConfigMap "ns" "cm" "k" }}{{ range 10000 }}{{ end }}`, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := compiled.Render(t.Context(), slowReader{newClusterReader(), fakeClock, 2 * maxTime}, Target{}); err != nil {
		t.Error(err)
	}
}

const perObjectTemplate = `{{- range (lookup "v1" "ConfigMap" "ns" "").items }}
- complianceType: musthave
  objectDefinition:
    kind: ServiceAccount
    metadata:
      name: {{ .metadata.name | trunc 40 }}-runner
      namespace: {{ fromConfigMap "ns" "cm" "k" }}
{{- end }}`

func generateConfigMaps() []object {
	configMaps := make([]object, 10_000)
	for i := range configMaps {
		configMaps[i] = newConfigMap(fmt.Sprint("generated-", i), object{"k": "v"})
	}
	return configMaps
}

func TestTenThousandObjectsStayWithinLimits(t *testing.T) {
	out, err := renderSource(perObjectTemplate, Options{}, newClusterReader(generateConfigMaps()...), Target{})
	if list, _ := out.Value.([]any); err != nil || len(list) != 10_002 {
		t.Errorf("got %d items, %v", len(list), err)
	}
}

func BenchmarkRender(b *testing.B) {
	definition := newConfigMap("settings", object{"mode": `{{ fromConfigMap "ns" "cm" "k" | upper }}`})
	engine := NewEngine(nil)
	smallTemplate, _ := engine.CompileObject(definition, Options{})
	sizeLimit, _ := engine.CompileRaw(perObjectTemplate, Options{})
	growingTemplate, _ := engine.CompileRaw(`{{ $l := list }}{{ $s := "" }}{{ range (lookup "v1" "ConfigMap" "ns" "").items }}`+
		`{{ $l = append $l . }}{{ $s = printf "%s,%s" $s .metadata.name }}{{ end }}`, Options{})
	unbounded, _ := engine.CompileRaw(`{{ range 1000000000000 }}{{ end }}`, Options{})
	r := newClusterReader(generateConfigMaps()...)
	for _, c := range []struct {
		name     string
		template *Template
	}{{"small", smallTemplate}, {"10000 objects", sizeLimit}, {"10000 appends", growingTemplate}, {"unbounded loop", unbounded}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := c.template.Render(b.Context(), r, Target{}); (err != nil) != (c.template == unbounded) {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	definition := newConfigMap("settings", object{"mode": `{{ fromConfigMap "ns" "cm" "k" | upper }}`})
	for b.Loop() {
		if _, err := NewEngine(nil).CompileObject(definition, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
