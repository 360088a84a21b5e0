package install_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"github.com/policyagent/policy-agent/test/testenv"
)

func getTestdataPath(name string) string {
	return testenv.ResolveProjectPath("test", "install", "testdata", name)
}

// newPrometheusCommand returns a command for a binary of the Prometheus release, which is downloaded on first use.
func newPrometheusCommand(name string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(runCommand(exec.Command(testenv.ResolveProjectPath("build", "prometheus.sh"))), name), args...)
}

func readAlertRules() gjson.Result {
	return readYAML(testenv.ResolveProjectPath("deploy", "monitoring", "rules.yaml")).Get("spec")
}

// prometheus is the address of a running server.
type prometheus string

// startPrometheus resolves the ServiceMonitor through its Service to the Pod, as the Prometheus Operator would,
// and starts a server that scrapes it. token is the bearer token of the scrapes.
func startPrometheus(agent *pod) (server prometheus, token string) {
	GinkgoHelper()

	service := cluster.Get(testenv.NewCoreRef("Service", agentNamespace, agentName+"-metrics"))
	monitor := cluster.Get(testenv.Ref{
		APIVersion: "monitoring.coreos.com/v1", Kind: "ServiceMonitor", Namespace: agentNamespace, Name: service.GetName(),
	})
	expectSelectorMatches := func(selector gjson.Result, labels map[string]string) {
		GinkgoHelper()
		Expect(selector.Map()).NotTo(BeEmpty())

		for key, value := range selector.Map() {
			Expect(labels).To(HaveKeyWithValue(key, value.Str))
		}
	}
	expectSelectorMatches(monitor.Field("spec.selector.matchLabels"), service.GetLabels())
	expectSelectorMatches(service.Field("spec.selector"), agent.template.Labels)

	endpoint := monitor.Field("spec.endpoints.0")
	port := service.Field(fmt.Sprintf("spec.ports.#(name==%s).targetPort", endpoint.Get("port").Raw)).Str
	secret := cluster.Get(testenv.NewCoreRef("Secret", agentNamespace, endpoint.Get("authorization.credentials.name").Str))
	token = cluster.CreateToken(agentNamespace, secret.GetAnnotations()["kubernetes.io/service-account.name"])

	dir, address := testenv.TempDir(GinkgoT()), testenv.ReserveAddress(GinkgoT())
	config := writeFile(dir, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
- job_name: %s
  scheme: %s
  authorization: {credentials: %s}
  tls_config: {insecure_skip_verify: %t}
  static_configs: [{targets: [%q], labels: {namespace: %s, pod: agent}}]
`, writeFile(dir, "rules.yaml", readAlertRules().Raw), service.GetName(), endpoint.Get("scheme"), token,
		endpoint.Get("tlsConfig.insecureSkipVerify").Bool(), agent.addresses[port], agentNamespace))
	startProcess(newPrometheusCommand("prometheus",
		"--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address))

	return prometheus(address), token
}

// newQuery returns a function that evaluates expression and returns its values, or the server's error response.
func (p prometheus) newQuery(expression string) func() ([]float64, error) {
	return func() (values []float64, err error) {
		status, body := sendGetRequest("http://"+string(p)+"/api/v1/query?query="+url.QueryEscape(expression), "")
		if status != http.StatusOK {
			return nil, fmt.Errorf("status %d: %s", status, body)
		}

		for _, sample := range gjson.Get(body, "data.result.#.value.1").Array() {
			values = append(values, sample.Float())
		}

		return values, nil
	}
}

// waitForSample waits until expression returns a non-negative number, which excludes the NaN of an empty histogram.
func (p prometheus) waitForSample(expression string) {
	GinkgoHelper()
	Eventually(p.newQuery(expression)).Should(ContainElement(BeNumerically(">=", 0)), expression)
}

// denyEvents makes the API server reject the Events of one parent Policy, and returns the ownerReferences to that Policy.
func denyEvents() (ownerReferences string) {
	cluster.ApplyFile("", getTestdataPath("deny-events.yaml"))
	Eventually(func() error {
		return cluster.Client.Create(context.Background(), &corev1.Event{
			Namespace: namespace, GenerateName: "probe-",
			InvolvedObject: corev1.ObjectReference{Namespace: namespace, Name: "events-denied"},
		})
	}).Should(MatchError(ContainSubstring("deny-events")))

	return "ownerReferences: [{apiVersion: policy.open-cluster-management.io/v1, kind: Policy, name: events-denied, uid: '1'}]"
}

var _ = Describe("deploy/monitoring", func() {
	It("has alerts that pass their unit tests, and are all tested and documented", func() {
		dir := testenv.TempDir(GinkgoT())
		tests := readFile(getTestdataPath("alerts.yaml"))
		runCommand(newPrometheusCommand("promtool", "check", "rules", writeFile(dir, "rules.yaml", readAlertRules().Raw)))
		runCommand(newPrometheusCommand("promtool", "test", "rules", writeFile(dir, "alerts.yaml", tests)))

		for _, alert := range readAlertRules().Get("groups.#.rules.#.alert|@flatten").Array() {
			Expect(tests).To(ContainSubstring("alertname: " + alert.Str))
			Expect(readFile(testenv.ResolveProjectPath("docs", "monitoring.md"))).To(ContainSubstring("| `" + alert.Str + "` |"))
		}
	})

	It("has Prometheus scrape the agent, fire the alerts and serve the dashboard's queries", func() {
		installWithFullRBAC("overlays/ha")
		cluster.RunKubectl("apply", "-f", getTestdataPath("monitoring-crds.yaml"))
		cluster.WaitUntilCRDsEstablished()
		cluster.RunKubectl("apply", "--warnings-as-errors", "-k", testenv.ResolveProjectPath("deploy", "monitoring"))

		// The process's own metrics come from /proc, which a chroot lacks.
		agent := preparePod().start(false)
		server, token := startPrometheus(agent)
		ownerReferences := denyEvents()
		server.waitForSample("up == 1")

		By("triggering each alert condition")
		waitForState(applyPolicy(policyNamespace, newPolicyManifest("green", enforceSpec, "green")), "Compliant")
		expectDriftRepair(cluster)
		applyPolicy(policyNamespace, newPolicyManifest("conflicting", enforceSpec, "red"))
		applyPolicy(policyNamespace, newPolicyManifest("broken, "+ownerReferences, informSpec, `{{ fail "no" }}`))
		applyPolicy(policyNamespace, strings.Replace(newPolicyManifest("unknown", informSpec, "red"), "ConfigMap", "Unknown", 1))
		cluster.ApplyIn("", `{apiVersion: policy.open-cluster-management.io/v1alpha1, kind: PolicyExemption, metadata: {name: test},
  spec: {policySelector: {names: [exempt]}, expiresAt: "2999-01-01T00:00:00Z", reason: test}}`)
		applyPolicy(policyNamespace, newPolicyManifest("exempt", informSpec, "red"))

		for _, series := range []string{
			`config_policy_violations{policy="conflicting"}`, "config_policy_watches", "config_policy_stored_objects",
			"config_policy_evaluation_duration_seconds_sum", "config_policy_repair_duration_seconds_sum",
			`config_policy_remediations_total{action="create", result="success"}`,
			`config_policy_remediations_total{action="patch", result="success"}`,
			`config_policy_exempt_violations{policy="exempt"}`, "leader_election_master_status",
		} {
			server.waitForSample(series + " > 0")
		}

		for _, alert := range []string{"NonCompliant", "Fight", "EvaluationErrors", "EventsUndelivered"} {
			server.waitForSample(`ALERTS{alertname="Policy` + alert + `"}`)
		}

		Eventually(server.newQuery(`ALERTS{alertname=~"PolicyAgent.*"}`)).Should(BeEmpty())

		By("running the dashboard's queries")
		dashboard := gjson.Parse(cluster.NewFieldGetter(
			testenv.NewCoreRef("ConfigMap", agentNamespace, agentName+"-dashboard"), `data.policy-agent\.json`)())
		variables := strings.NewReplacer("$namespace", agentNamespace, "$__rate_interval", "15m")
		Expect(dashboard.Get("panels").Array()).NotTo(BeEmpty())

		for _, panel := range dashboard.Get("panels").Array() {
			Expect(panel.Get("targets").Array()).NotTo(BeEmpty())

			for _, expression := range panel.Get("targets.#.expr").Array() {
				server.waitForSample(variables.Replace(expression.Str))
			}
		}

		By("linting the metrics")
		status, metrics := agent.scrapeMetrics(token)
		Expect(status).To(Equal(http.StatusOK))
		lint := newPrometheusCommand("promtool", "check", "metrics")
		lint.Stdin = strings.NewReader(metrics)
		runCommand(lint)

		agent.stop()
		server.waitForSample(`ALERTS{alertname="PolicyAgentDown"}`)
	})
})
