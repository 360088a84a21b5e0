// Command benchmark measures an agent binary from outside, on a real API server: time, CPU, memory and requests.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/policyagent/policy-agent/test/testenv"
)

// metricValues maps "scenario.metric" to its value. Lower is better for all of them.
type metricValues map[string]float64

type scenario struct {
	name, description string
	run               func(*bench)
	// goals are keyed by metric, and add to those in recorded.json.
	goals metricValues
	// optIn excludes the scenario unless -only names it.
	optIn bool
}

// scenarios is populated by the init function of each scenario file.
var scenarios []scenario

// recordedJSON has config-policy-controller's metrics, and the goals derived from them.
//
//go:embed recorded.json
var recordedJSON []byte

var (
	agentArgs     = flag.String("args", "", "additional flags for the controller; the goals assume none")
	crdDir        = flag.String("crds", testenv.GetAgentCRDDir(), "the directory of the agent's CRDs")
	scenarioNames = flag.String("only", "", "comma-separated scenarios")
	scale         = flag.Float64("scale", 1, "multiplies every scenario's size; goals apply only at 1")
	idlePeriod    = flag.Duration("silence", 6*time.Second,
		"time without a request after which the agent counts as idle; config-policy-controller sleeps for 5s")
)

// signalContext is canceled by SIGINT or SIGTERM. Scenarios then fail instead of exiting, so that their servers are stopped.
var signalContext, _ = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)

func main() {
	flag.Parse()
	if runtime.GOOS != "linux" {
		exitWithError("the benchmark reads /proc, so it needs Linux")
	}
	var recorded struct{ Default, Tuned, Goal metricValues }
	requireValue(0, json.Unmarshal(recordedJSON, &recorded))

	measured, failedCount := metricValues{}, 0
	for _, s := range selectScenarios() {
		if signalContext.Err() != nil {
			exitWithError("interrupted")
		}
		fmt.Fprintf(os.Stderr, "%s: %s\n", s.name, s.description)
		for name, goal := range s.goals {
			recorded.Goal[s.name+"."+name] = goal
		}
		err := testenv.Run(func(t testenv.T) {
			s.run(&bench{t: t, recordMetric: func(name string, value float64) { measured[s.name+"."+name] = value }})
		})
		for name := range recorded.Goal {
			value, isMeasured := measured[name]
			if err == nil && strings.HasPrefix(name, s.name+".") && (!isMeasured || math.IsNaN(value)) {
				err = fmt.Errorf("%s was not measured", name)
			}
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s failed: %v\n", s.name, err)
			failedCount++
		}
	}
	if *scale != 1 {
		recorded.Default, recorded.Tuned, recorded.Goal = nil, nil, nil
	}

	var overGoal []string
	fmt.Println("| Figure | This agent | Goal | Reference | Reference, tuned |\n|---|--:|--:|--:|--:|")
	for _, name := range slices.Sorted(maps.Keys(measured)) {
		if goal, hasGoal := recorded.Goal[name]; hasGoal && measured[name] > goal {
			overGoal = append(overGoal, name)
		}
		fmt.Printf("| `%s` | %s | %s | %s | %s |\n", name, measured.formatCell(name), recorded.Goal.formatCell(name),
			recorded.Default.formatCell(name), recorded.Tuned.formatCell(name))
	}
	fmt.Printf("\n%d scenarios failed, %d metrics over their goal %v\n", failedCount, len(overGoal), overGoal)
	if failedCount+len(overGoal) > 0 {
		os.Exit(1)
	}
}

func selectScenarios() (list []scenario) {
	if *scenarioNames == "" {
		return slices.DeleteFunc(scenarios, func(s scenario) bool { return s.optIn })
	}
	for name := range strings.SplitSeq(*scenarioNames, ",") {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			exitWithError("there is no scenario named " + name)
		}
		list = append(list, scenarios[i])
	}
	return list
}

func (m metricValues) formatCell(name string) string {
	value, known := m[name]
	switch {
	case !known:
		return ""
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func exitWithError(message string) {
	fmt.Fprintln(os.Stderr, message)
	os.Exit(2)
}

// requireValue panics if err is not nil. testenv.Run converts the panic to the scenario's failure.
func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
