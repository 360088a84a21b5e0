package main

import (
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/policyagent/policy-agent/test/testenv"
)

func init() {
	scenarios = append(scenarios, scenario{
		name: "soak", description: "5 minutes of policy, namespace and object churn, after which the agent's resource usage is unchanged",
		run: runSoak, optIn: true,
		// The tolerances allow for idle connections and bounded caches.
		goals: metricValues{"added_goroutines": 4, "added_watches": 0, "added_objects": 0, "added_series": 0, "added_heap_mib": 2},
	})
}

func runSoak(b *bench) {
	b.startCluster()
	profiler := testenv.ReserveAddress(b.t)
	b.args = []string{"--pprof-bind-address=" + profiler}
	b.createObject(newConfigMap("default", "defaults", "strict"))
	// This policy exists for the whole run, and selects every namespace that is created and deleted.
	resident := newPolicy("resident", "enforce", "musthave", jsonObject{"pruneObjectBehavior": "DeleteIfCreated",
		"namespaceSelector": jsonObject{"include": []string{"default", "round-*"}}},
		newConfigMap("", "resident", "strict"))
	getMetadata(resident)["annotations"] = jsonObject{"policy.open-cluster-management.io/max-deletions": "unlimited"}
	b.createObject(resident)
	b.startAndWaitForCompliance(1)

	round := 0
	runChurn := func(duration time.Duration) metricValues {
		for end := time.Now().Add(duration); time.Now().Before(end); round++ {
			b.runChurnRound(round)
		}
		b.readUsageWhenIdle(usage{})
		// The second garbage collection frees the sync.Pool entries that survive the first.
		for range 2 {
			response := requireValue(http.Get("http://" + profiler + "/debug/pprof/heap?gc=1"))
			requireValue(io.Copy(io.Discard, response.Body))
			requireValue(0, response.Body.Close())
		}
		state := metricValues{
			"goroutines": b.agent.ScrapeMetrics("go_goroutines").
				Sum(), "heap_mib": b.agent.ScrapeMetrics("go_memstats_heap_alloc_bytes").Sum() / (1 << 20),
			"watches": b.readUsage().watches, "objects": b.agent.ScrapeMetrics("config_policy_stored_objects").Sum(),
		}
		for line := range strings.Lines(b.agent.ScrapeMetricsText()) {
			// This family has a series for each HTTP status received.
			if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "rest_client_requests_total") {
				state["series"]++
			}
		}
		return state
	}
	initial := runChurn(20 * time.Second)
	for name, value := range runChurn(time.Duration(scaleCount(300)) * time.Second) {
		if initial[name] == 0 {
			b.t.Fatalf("%s were not measured", name)
		}
		b.recordMetric(name, value)
		b.recordMetric("added_"+name, value-initial[name])
	}
	b.recordMetric("rounds", float64(round))
}

// runChurnRound creates a namespace and policies of every type, modifies their objects, and deletes them all.
func (b *bench) runChurnRound(round int) {
	ns := formatName("round", round)
	newSpec := func(field string, value any) jsonObject {
		return jsonObject{field: value, "namespaceSelector": jsonObject{"include": []string{ns}}}
	}
	unnamed := newObject("v1", "ConfigMap", "", "", jsonObject{"data": jsonObject{"seen": "{{ .ObjectName }}"}})
	objects := []jsonObject{
		newPolicy(ns+"-pruning", "enforce", "musthave", newSpec("pruneObjectBehavior", "DeleteAll"),
			newBundle("", "app", `{{ fromConfigMap "default" "defaults" "mode" }}`)...),
		setTemplateOption(newPolicy(ns+"-selecting", "enforce", "musthave",
			newSpec("customMessage", jsonObject{"compliant": "{{ .Policy.metadata.name }}"}), unnamed), "objectSelector", jsonObject{}),
		newPolicy(ns+"-polling", "inform", "mustnothave",
			newSpec("evaluationInterval", jsonObject{"compliant": "1s", "noncompliant": "never"}), newWidget("", "", "tin")),
		newPolicy(ns+"-unknown", "enforce", "musthave", jsonObject{},
			newObject(ns+".example.test/v1", "Gadget", ns, "none", jsonObject{})),
		newPolicy(ns+"-invalid", "enforce", "musthave", jsonObject{}, newConfigMap(ns, "Not_A_Name", "strict")),
		newPolicy(ns+"-broken", "enforce", "musthave", jsonObject{}, newConfigMap(ns, "broken", `{{ fromSecret "`+ns+`" "none" "key" }}`)),
		newPolicy(ns+"-left", "enforce", "musthave", jsonObject{}, newConfigMap(ns, "contested", "left")),
		newPolicy(ns+"-right", "enforce", "musthave", jsonObject{}, newConfigMap(ns, "contested", "right")),
	}
	b.createObject(newNamespace(ns, nil))
	b.createObjects(objects)
	app := testenv.NewCoreRef("ConfigMap", ns, "app")
	for range 1 + rand.IntN(3) {
		b.cluster.WaitForField(app, "data.mode", "strict")
		b.patchObject(newConfigMap(ns, "app", ""), driftPatch)
	}
	for _, p := range objects {
		testenv.WaitUntil(b.t, "status.compliant to be set", func() bool {
			return b.cluster.NewFieldGetter(testenv.NewConfigurationPolicyRef("managed", getMetadata(p)["name"].(string)),
				"status.compliant")() != ""
		})
		b.deleteObject(p)
	}
	testenv.WaitUntil(b.t, "the policies to be deleted", func() bool {
		return len(b.cluster.List(testenv.NewConfigurationPolicyRef("managed", ""))) == 1
	})
	b.cluster.RemoveNamespace(ns)
	// testenv has no namespace controller to delete the namespace's objects.
	b.newRequest(http.MethodDelete, getCollectionPath(newConfigMap(ns, "", "")), nil).Do(signalContext)
	time.Sleep(250 * time.Millisecond)
}
