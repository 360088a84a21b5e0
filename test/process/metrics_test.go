package process_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/cert"

	"github.com/policyagent/policy-agent/test/testenv"
)

const (
	aes128 = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
	aes256 = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
)

var noTLS *tls.Config

// getHTTPStatus returns the HTTP status.
func getHTTPStatus(url, token string, config *tls.Config) (int, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}

	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err
	}

	return response.StatusCode, response.Body.Close()
}

// dialTLS connects to the metrics port with at most the given version, and accepts a self-signed certificate.
func dialTLS(agent *testenv.Agent, maxVersion uint16) (tls.ConnectionState, error) {
	connection, err := tls.Dial("tcp", agent.MetricsAddress,
		&tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS10, MaxVersion: maxVersion})
	if err != nil {
		return tls.ConnectionState{}, err
	}

	return connection.ConnectionState(), connection.Close()
}

func startSecureAgent(options testenv.AgentOptions) *testenv.Agent {
	GinkgoHelper()

	options.Args = append([]string{"--secure-metrics", "--metrics-cert-dir=" + testenv.TempDir(GinkgoT())}, options.Args...)
	agent := startAgent(options)
	Eventually(dialTLS).WithArguments(agent, uint16(tls.VersionTLS13)).ShouldNot(BeZero())

	return agent
}

// addPolicyReader returns a user with only the permissions that the agent requires to become ready.
func addPolicyReader() *testenv.User {
	user := cluster.AddUser(namespace)
	user.GrantRules("", `[{apiGroups: [policy.open-cluster-management.io], resources: [configurationpolicies], verbs: [list, watch]}]`)

	return user
}

func applyProfile(data string) testenv.Ref {
	return cluster.ApplyIn(namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: ocm-tls-profile}, data: "+data+"}")
}

var _ = Describe("Metrics", func() {
	It("keep only the libraries' families with --enable-metrics=false", func() {
		text := startAgent(newOutOfClusterOptions("--enable-metrics=false")).ScrapeMetricsText()
		Expect(text).To(And(ContainSubstring("\ngo_goroutines "), Not(ContainSubstring("config_policy"))))
	})

	It("follow a policy from its first evaluation to its deletion", policiesLabel, func() {
		agent := startAgent(newOutOfClusterOptions())
		scrapeSeverities := func() testenv.Series {
			return agent.ScrapeMetrics("cluster_policy_governance_info", "policy", "measured")
		}

		policy, _ := applyEnforcedPolicy(namespace, "measured")
		Eventually(func() []float64 { return scrapeSeverities().Values() }).Should(Equal([]float64{0}))

		cluster.Patch(policy, "spec: {severity: high}")
		Eventually(agent.ScrapeMetrics).WithArguments("cluster_policy_governance_info", "severity", "high").Should(HaveLen(1))
		Expect(scrapeSeverities()).To(HaveLen(1))
		Expect(agent.ScrapeMetrics("config_policy_evaluation_total", "name", "measured").Sum()).To(BeNumerically(">=", 1))
		Expect(agent.ScrapeMetrics("rest_client_requests_total")).NotTo(BeEmpty())

		cluster.Delete(policy)
		Eventually(agent.ScrapeMetricsText).ShouldNot(ContainSubstring(`="measured"`))
	})
})

var _ = Describe("Secure metrics", func() {
	It("respond only to callers that may get /metrics, and log no token", func() {
		agent := startSecureAgent(newOutOfClusterOptions("-v=10", "--log-level=10"))
		url, insecureConfig := "https://"+agent.MetricsAddress+"/metrics", &tls.Config{InsecureSkipVerify: true}
		token := cluster.CreateToken(namespace, "prometheus")

		Expect(getHTTPStatus(url, "", insecureConfig)).To(Equal(http.StatusUnauthorized))
		Expect(getHTTPStatus(url, "not-a-token", insecureConfig)).To(Equal(http.StatusUnauthorized))
		Expect(getHTTPStatus(url, token, insecureConfig)).To(Equal(http.StatusForbidden))
		Expect(getHTTPStatus("http://"+agent.MetricsAddress+"/metrics", "", noTLS)).To(Equal(http.StatusBadRequest))

		cluster.RunKubectl("create", "clusterrole", namespace, "--verb=get", "--non-resource-url=/metrics")
		cluster.RunKubectl("create", "clusterrolebinding", namespace, "--clusterrole="+namespace,
			"--serviceaccount="+namespace+":prometheus")
		Eventually(getHTTPStatus).WithArguments(url, token, insecureConfig).Should(Equal(http.StatusOK))

		agent.Stop()
		Expect(agent.Log()).To(ContainSubstring("tokenreviews"))
		Expect(agent.Log()).NotTo(Or(ContainSubstring(token), ContainSubstring("Request Body")))
	})

	It("are denied when the review fails", func() {
		proxy := cluster.StartProxy(cluster.Config)
		proxy.InjectFault(testenv.MatchResource("subjectaccessreviews"), testenv.RespondWithStatus(http.StatusForbidden))

		options := newOutOfClusterOptions()
		options.Kubeconfig = proxy.Kubeconfig
		agent := startSecureAgent(options)

		Expect(getHTTPStatus("https://"+agent.MetricsAddress+"/metrics", cluster.CreateToken(namespace, "prometheus"),
			&tls.Config{InsecureSkipVerify: true})).To(Equal(http.StatusInternalServerError))
	})

	It("serve the mounted certificate, and its replacement", func() {
		dir := testenv.TempDir(GinkgoT())
		issueCertificate := func() *tls.Config {
			certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
			Expect(err).NotTo(HaveOccurred())
			writeFile(filepath.Join(dir, "tls.key"), key)
			writeFile(filepath.Join(dir, "tls.crt"), certificate)

			roots := x509.NewCertPool()
			Expect(roots.AppendCertsFromPEM(certificate)).To(BeTrue())

			return &tls.Config{RootCAs: roots}
		}

		first := issueCertificate()
		url := "https://" + startSecureAgent(newOutOfClusterOptions("--metrics-cert-dir="+dir)).MetricsAddress + "/metrics"
		Expect(getHTTPStatus(url, "", first)).To(Equal(http.StatusUnauthorized))
		Eventually(getHTTPStatus).WithArguments(url, "", issueCertificate()).Should(Equal(http.StatusUnauthorized))
	})
})

var _ = Describe("TLS settings", func() {
	oldVersion := MatchError(ContainSubstring("protocol version"))

	It("come from the flags before the profile, which is then not read", func() {
		applyProfile("{minTLSVersion: VersionTLS13, cipherSuites: " + aes128 + "}")

		proxy := cluster.StartProxy(cluster.Config)
		options := newInPodOptions("--tls-cipher-suites=" + aes256)
		options.Kubeconfig = proxy.Kubeconfig
		agent := startSecureAgent(options)

		Expect(dialTLS(agent, tls.VersionTLS12)).To(HaveField("CipherSuite", tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384))
		Expect(proxy.ListRequests(func(r testenv.Request) bool { return r.Name == "ocm-tls-profile" })).To(BeEmpty())
	})

	It("come from the profile, with access to only that ConfigMap, until it changes", func() {
		profile := applyProfile("{minTLSVersion: VersionTLS13}")
		user := addPolicyReader()
		user.GrantRules(namespace, `[{apiGroups: [""], resources: [configmaps], resourceNames: [ocm-tls-profile], verbs: [list, watch]}]`)

		options := newInPodOptions()
		options.Kubeconfig = user.Kubeconfig
		agent := startSecureAgent(options)

		cluster.Patch(profile, "metadata: {labels: {only: metadata}}")
		Expect(dialTLS(agent, tls.VersionTLS12)).Error().To(oldVersion)
		Consistently(agent.IsRunning).Should(BeTrue())

		cluster.Patch(profile, "data: {minTLSVersion: VersionTLS12}")
		Expect(agent.Wait()).To(BeZero())
	})

	It("are the defaults while the profile is malformed, and correcting it restarts the agent", func() {
		applyProfile("{minTLSVersion: bogus}")
		agent := startSecureAgent(newInPodOptions())

		Expect(agent.Log()).To(ContainSubstring("The TLS profile is malformed"))
		Expect(dialTLS(agent, tls.VersionTLS12)).NotTo(BeZero())
		Expect(dialTLS(agent, tls.VersionTLS11)).Error().To(oldVersion)

		applyProfile("{minTLSVersion: VersionTLS13}")
		Expect(agent.Wait()).To(BeZero())
	})

	It("restart the agent when the profile is created or deleted, without secure metrics too", func() {
		agent := startAgent(newInPodOptions())
		profile := applyProfile("{minTLSVersion: VersionTLS13}")
		Expect(agent.Wait()).To(BeZero())

		agent = startAgent(newInPodOptions())
		cluster.Delete(profile)
		Expect(agent.Wait()).To(BeZero())
	})

	It("are the defaults if the profile may not be read", func() {
		applyProfile("{minTLSVersion: VersionTLS13}")

		options := newInPodOptions()
		options.Kubeconfig = addPolicyReader().Kubeconfig
		Expect(dialTLS(startSecureAgent(options), tls.VersionTLS12)).NotTo(BeZero())
	})

	It("apply a profile that was unreachable at start", func() {
		applyProfile("{minTLSVersion: VersionTLS13}")

		proxy, reviews := cluster.StartProxy(cluster.Config), 0
		proxy.InjectFault(func(r testenv.Request) bool {
			if r.Resource == "selfsubjectaccessreviews" {
				reviews++

				return reviews == 1
			}

			return false
		}, testenv.RespondWithStatus(http.StatusNotFound))

		options := newInPodOptions()
		options.Kubeconfig = proxy.Kubeconfig
		agent := testenv.LaunchAgent(GinkgoT(), options)

		Expect(agent.Wait()).To(BeZero())
		Expect(agent.Log()).To(MatchRegexp("(?s)Failed to read the TLS profile.*The TLS profile has changed"))
	})
})
