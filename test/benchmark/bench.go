package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/test/testenv"
)

const waitTimeout = 8 * time.Minute

// bench is one scenario's cluster, and the agent under test.
type bench struct {
	t            testenv.T
	recordMetric func(metric string, value float64)

	cluster *testenv.Cluster
	// kubeconfig is that of a cluster-admin whose requests go in the audit log.
	kubeconfig, logDir string
	agent              *testenv.Agent
	args               []string
	// isPolling means that the agent never stops reading, so idle detection counts only its writes.
	isPolling bool
}

// startCluster starts a cluster with the agent's CRDs, a Widget kind and the namespace "managed".
func (b *bench) startCluster(crds ...string) {
	b.logDir = testenv.TempDir(b.t)
	auditPolicyPath := filepath.Join(b.logDir, "rules.yaml")
	requireValue(0, os.WriteFile(auditPolicyPath, []byte(
		"apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata, users: [agent]}]\n"), 0o600))
	b.cluster = testenv.StartClusterWithOptions(b.t, testenv.ClusterOptions{
		CRDs: append(crds, *crdDir),
		Flags: map[string]string{"audit-policy-file": auditPolicyPath, "audit-log-path": filepath.Join(b.logDir, "audit.log"),
			"audit-log-maxsize": "4000"},
	})
	user := b.cluster.AddUser("agent")
	user.GrantRules("", testenv.ClusterAdminRules)
	b.kubeconfig = user.Kubeconfig
	b.cluster.Apply(string(requireValue(json.Marshal(newWidgetCRD()))))
	b.cluster.List(testenv.Ref{APIVersion: "example.test/v1", Kind: "Widget"})
	b.createObject(newNamespace("managed", nil))
}

func (b *bench) startAgent() {
	b.agent = testenv.LaunchAgent(b.t, testenv.AgentOptions{
		Kubeconfig: b.kubeconfig, Namespace: "managed", Args: slices.Concat(b.args, strings.Fields(*agentArgs)),
	})
}

func (b *bench) stopAgent() {
	b.agent.Kill()
	b.agent = nil
}

func (b *bench) newRequest(method, path string, body any) *rest.Request {
	request := b.cluster.Clientset.Discovery().RESTClient().Verb(method).RequestURI(path).SetHeader("Accept", "application/json")
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", "application/merge-patch+json")
	}
	if body != nil {
		request.Body(requireValue(json.Marshal(body)))
	}
	return request
}

func (b *bench) sendRequest(method, path string, body any) []byte {
	result := b.newRequest(method, path, body).Do(signalContext)
	requireValue(0, result.Error())
	return requireValue(result.Raw())
}

func (b *bench) createObject(o jsonObject) { b.sendRequest(http.MethodPost, getCollectionPath(o), o) }
func (b *bench) patchObject(o, patch jsonObject) {
	b.sendRequest(http.MethodPatch, getObjectPath(o), patch)
}
func (b *bench) deleteObject(o jsonObject) { b.sendRequest(http.MethodDelete, getObjectPath(o), nil) }

// createObjects creates objects with 16 concurrent requests and returns the elapsed seconds.
func (b *bench) createObjects(objects []jsonObject) float64 {
	start := time.Now()
	var group errgroup.Group
	group.SetLimit(16)
	for _, o := range objects {
		group.Go(func() error { return b.newRequest(http.MethodPost, getCollectionPath(o), o).Do(signalContext).Error() })
	}
	requireValue(0, group.Wait())
	return time.Since(start).Seconds()
}

// objectSummary holds the fields of an object that the scenarios wait for.
type objectSummary struct {
	Deleted  bool
	Metadata struct{ Name, Namespace, ResourceVersion string }
	Data     struct{ Mode string }
	Spec     struct{ RemediationAction string }
	Status   struct{ Compliant string }
}

// watchCollection streams subsequent changes of the collection at path, until stop is called.
func (b *bench) watchCollection(path string) (changes <-chan objectSummary, stop func()) {
	var list objectSummary
	requireValue(0, json.Unmarshal(b.sendRequest(http.MethodGet, path+"?limit=1", nil), &list))
	ctx, cancel := context.WithCancel(signalContext)
	client := requireValue(rest.HTTPClientFor(b.cluster.Config))
	version := list.Metadata.ResourceVersion
	openWatch := func() (*http.Response, error) {
		url := strings.TrimSuffix(b.cluster.Config.Host, "/") + path + "?watch=1&resourceVersion=" + version
		return client.Do(requireValue(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
	}
	events := make(chan objectSummary, 1<<16)
	forwardEvents := func(response *http.Response) (resumable bool) {
		defer func() { _ = response.Body.Close() }()
		for stream := json.NewDecoder(response.Body); response.StatusCode == http.StatusOK; {
			var event struct {
				Type   string
				Object objectSummary
			}
			if err := stream.Decode(&event); err != nil || event.Type == "ERROR" {
				return errors.Is(err, io.EOF)
			}
			version, event.Object.Deleted = event.Object.Metadata.ResourceVersion, event.Type == "DELETED"
			events <- event.Object
		}
		return false
	}
	response, err := openWatch()
	requireValue(0, err)
	go func() {
		defer close(events)
		// The API server closes a watch whose client lags, so resume it.
		for err == nil && forwardEvents(response) {
			response, err = openWatch()
		}
	}()
	return events, cancel
}

func (b *bench) waitForChange(changes <-chan objectSummary, condition func(objectSummary) bool) {
	deadline, livenessTicks := time.After(waitTimeout), time.Tick(time.Second)
	for {
		select {
		case change, open := <-changes:
			if !open {
				b.t.Fatalf("the watch ended early")
			}
			if condition(change) {
				return
			}
		case <-livenessTicks:
			if b.agent != nil && !b.agent.IsRunning() {
				b.t.Fatalf("the agent exited:\n%s", b.agent.LogTail(20))
			}
		case <-deadline:
			b.t.Fatalf("timed out waiting for a matching change after %s", waitTimeout)
		}
	}
}

// startAndWaitForCompliance starts the agent and returns the seconds until policyCount policies are Compliant.
func (b *bench) startAndWaitForCompliance(policyCount int) float64 {
	changes, stop := b.watchCollection(policiesPath)
	defer stop()
	start, compliant := time.Now(), sets.New[string]()
	b.startAgent()
	b.waitForChange(changes, func(p objectSummary) bool {
		compliant.Delete(p.Metadata.Name)
		if p.Status.Compliant == "Compliant" {
			compliant.Insert(p.Metadata.Name)
		}
		return len(compliant) == policyCount
	})
	return time.Since(start).Seconds()
}

// measureConvergence records the time, CPU and requests of startAndWaitForCompliance.
func (b *bench) measureConvergence(policyCount int) float64 {
	before := b.readUsage()
	seconds := b.startAndWaitForCompliance(policyCount)
	usageDelta := b.readUsageWhenIdle(before)
	b.recordMetric("converge_s", seconds)
	b.recordMetric("converge_cpu_s", usageDelta.cpu)
	b.recordMetric("converge_server_cpu_s", usageDelta.serverCPU)
	b.recordMetric("converge_requests", usageDelta.requests)
	b.recordMetric("open_watches", usageDelta.watches)
	return seconds
}

// measureLatency calls applyChange sampleCount times in sequence, and records the time from each call
// to the first watch event in path that the returned predicate matches.
func (b *bench) measureLatency(metric, path string, sampleCount int, applyChange func(i int) func(objectSummary) bool) {
	changes, stop := b.watchCollection(path)
	defer stop()
	before := b.readUsage()
	var latenciesMillis []float64
	for i := range sampleCount {
		start := time.Now()
		b.waitForChange(changes, applyChange(i))
		latenciesMillis = append(latenciesMillis, time.Since(start).Seconds()*1000)
		time.Sleep(250 * time.Millisecond) // Spaces the changes, so that each is timed in isolation.
	}
	usageDelta := b.readUsageWhenIdle(before)
	slices.Sort(latenciesMillis)
	b.recordMetric(metric+"_p50_ms", latenciesMillis[sampleCount/2])
	b.recordMetric(metric+"_p90_ms", latenciesMillis[sampleCount*9/10])
	b.recordMetric(metric+"_cpu_ms", usageDelta.cpu*1000/float64(sampleCount))
	b.recordMetric(metric+"_requests", usageDelta.requests/float64(sampleCount))
}

func matchRepair(ns, name string) func(objectSummary) bool {
	return func(c objectSummary) bool {
		return c.Metadata.Namespace == ns && c.Metadata.Name == name && c.Data.Mode == "strict"
	}
}

func matchState(name, state string) func(objectSummary) bool {
	return func(p objectSummary) bool { return p.Metadata.Name == name && p.Status.Compliant == state }
}

// measureDriftRepair times the repair of up to sampleCount of the objectCount ConfigMaps that getKey identifies.
func (b *bench) measureDriftRepair(sampleCount, objectCount int, getKey func(i int) (ns, name string)) {
	order := rand.Perm(objectCount)
	b.measureLatency("drift", configMapsPath, min(sampleCount, objectCount), func(i int) func(objectSummary) bool {
		ns, name := getKey(order[i])
		b.patchObject(newConfigMap(ns, name, ""), driftPatch)
		return matchRepair(ns, name)
	})
}

// requireObjectCount fails unless exactly expectedCount objects at path have a name that starts with prefix.
func (b *bench) requireObjectCount(path, prefix string, expectedCount int) {
	var list struct{ Items []objectSummary }
	requireValue(0, json.Unmarshal(b.sendRequest(http.MethodGet, path, nil), &list))
	matching := slices.DeleteFunc(list.Items, func(item objectSummary) bool { return !strings.HasPrefix(item.Metadata.Name, prefix) })
	if len(matching) != expectedCount {
		b.t.Fatalf("%s has %d objects named %s…, expected %d", path, len(matching), prefix, expectedCount)
	}
}
