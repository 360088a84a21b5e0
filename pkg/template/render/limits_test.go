package render

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestNumbersPrintAsWritten(t *testing.T) {
	for action, expected := range map[string]string{
		`fromJson "[1000000, 9007199254740993, 18446744073709551615, 0.25]"`: "[1000000 9007199254740993 18446744073709551615 0.25]",
		`mustFromJSON "123456789012345678901234567890"`:                      "123456789012345678901234567890",
		`fromJSON "[1000000]" | toYaml`:                                      "- 1000000",
		`fromYaml "1234567.5"`:                                               "1234567.5",
		`fromJson "1234567.5" | toString`:                                    "1234567.5",
		`fromJson "0.00001" | squote`:                                        "'0.00001'",
		`printf "%.0f %d" (fromJson "1000000") 2`:                            "1000000 2",
		`list (eq (fromJson "2") 2.0) (eq (fromJson "2") 2)`:                 "[true true]",
		`list (gt (fromJson "2") 1.5) (le 3 (fromJson "2"))`:                 "[true false]",
		`fromJson "1 2" | empty`:                                             "true",
	} {
		compiled, err := NewEngine(nil).CompileRaw("|-\n  {{ "+action+" }}", Options{})
		if err != nil {
			t.Fatal(err)
		}
		if out, err := compiled.Render(t.Context(), nil, Target{}); err != nil || out.Value != expected {
			t.Errorf("%s: got %v, %v; expected %s", action, out.Value, err, expected)
		}
	}
}

func TestAmplifyingCallsExceedLimits(t *testing.T) {
	const largeText = `{{ $m := repeat 4000000 "<" }}`
	for _, text := range []string{
		`{{ $v := repeat 100000 "a\n" }}{{ range 900 }}{{ $v = dict "k" $v }}{{ end }}{{ toYaml $v | len }}`,
		`{{ toYaml (until 1000000) | len }}`,
		`{{ deepCopy (until 1000000) | len }}`,
		largeText + `{{ toJson $m | len }}`,
		largeText + `{{ lookup "v1" "Node" "" ""` + strings.Repeat(" $m", 1000) + ` }}`,
		largeText + `{{ getNodesWithExactRoles` + strings.Repeat(" $m", 1000) + ` }}`,
		`{{ regexMatch (repeat 20000 "\\pL") "" }}`,
		`{{ regexFind (repeat 10000 "(a?)") "a" }}`,
		`{{ semverCompare (repeat 500000 "1 ") "1" }}`,
		`{{ fromYaml (printf "[%s]" (repeat 900000 "1,")) | len }}`,
		`{ {{ repeat 900000 "a," }} }`,
	} {
		_, err := renderWithDefaults(text)
		if _, isLimit := errors.AsType[*LimitError](err); !isLimit {
			t.Errorf("%.120s: got %.200v, expected a LimitError", text, err)
		}
	}
}

func TestOnlyLargeRenderingsWaitForLock(t *testing.T) {
	if err := acquireLargeRenderingLock(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer releaseLargeRenderingLock()
	if _, err := renderWithDefaults(`{{ repeat 1000000 "x" | len }}`); err != nil {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	b := newBudget(ctx, NewEngine(nil).clock)
	if err := b.waitForMemory(smallRenderingBytes + 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, expected a wait until the context is canceled", err)
	}
}

func TestUnboundedRenderingsDoNotFailOthers(t *testing.T) {
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() {
			_, err := renderWithDefaults(`{{ $l := list }}{{ range 100 }}{{ $l = append $l (repeat 8000000 "x") }}{{ end }}`)
			if _, isLimit := errors.AsType[*LimitError](err); !isLimit {
				t.Errorf("got %v, expected a LimitError", err)
			}
		})
		group.Go(func() {
			if _, err := renderWithDefaults(`{{ range 40 }}{{ $_ := repeat 8000000 "x" }}{{ end }}`); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func TestLongErrorsStartWithCause(t *testing.T) {
	padding := strings.Repeat("x", 10_000)
	for text, cause := range map[string]string{
		fmt.Sprintf("a: %s\nb: {{ fail `no mode` }}", padding): "error calling fail: no mode",
		fmt.Sprintf("a: %s\nb: {{ shout }}", padding):          `function "shout" not defined`,
		fmt.Sprintf("a: {{ toLiteral `%s\n` }}", padding):      "new lines are not allowed",
		`a: {{ fail (repeat 10000 "y") }}`:                     "error calling fail: yyy",
	} {
		_, err := renderWithDefaults(text)
		if message := fmt.Sprint(err); len(message) > 1200 || !strings.Contains(fmt.Sprintf("%.400s", message), cause) {
			t.Errorf("got %.500s, expected a short message with %q", message, cause)
		}
	}
}

func TestFunctionNameIsNotRedacted(t *testing.T) {
	_, err := renderWithDefaults("kind: '{{ print `Widget` }}'\ndata:\n  a: ConfigMap\n  b: '{{ fromConfigMap `ns` `missing` `k` }}'")
	if message := fmt.Sprint(err); !strings.Contains(message, "error calling fromConfigMap: ") || strings.Contains(message, "from[") {
		t.Errorf("got %s", message)
	}
}
