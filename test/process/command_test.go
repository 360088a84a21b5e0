package process_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/test/testenv"
)

var _ = Describe("The command line", func() {
	const noCommand = "a command is required: expected one of admission, "

	DescribeTable("exits",
		func(args string, code int, output string) {
			run := testenv.StartProcess(GinkgoT(), []string{"OSDK_FORCE_RUN_MODE=local"}, strings.Fields(args)...)
			Expect(run.Wait()).To(Equal(code), run.Log())
			Expect(run.Log()).To(ContainSubstring(output))
		},
		func(args string, _ int, _ string) string { return "policy-agent " + args },
		Entry(nil, "", 1, noCommand),
		Entry(nil, "controler --leader-elect=false", 1, `unknown command "controler": did you mean controller?`),
		Entry(nil, "dry-run -p policy.yaml", 1, "did you mean dryrun?"),
		Entry(nil, "bogus", 1, `unknown command "bogus": expected one of admission, `),
		Entry(nil, "--leader-elect=false", 1, noCommand),
		Entry(nil, "version", 0, "policy-agent "),
		Entry(nil, "completion bash", 0, "bash completion"),
		Entry(nil, "controller --help", 0, "Examples:"),
		Entry(nil, "controller", 1, "WATCH_NAMESPACE must be set"),
		Entry(nil, "controller --bogus", 2, "unknown flag: --bogus"),
		Entry(nil, "controller --evaluation-concurrency=0", 2, "must be at least 1"),
		Entry(nil, "controller --evaluation-concurrency=65536", 2, "out of range"),
		Entry(nil, "controller --client-max-qps=NaN", 2, "finite"),
		Entry(nil, "controller --log-level=loud", 2, "--log-level"),
		Entry(nil, "trigger-uninstall --bogus", 2, "unknown flag: --bogus"),
		Entry(nil, "trigger-uninstall", 1,
			"--deployment-name, --deployment-namespace, --policy-namespace must all have values\n"),
		Entry(nil, "trigger-uninstall --policy-namespace=a --timeout-seconds=29", 1,
			"--timeout-seconds must be set to at least 30 seconds\n"),
	)

	DescribeTable("fails to start the controller, with one error line,",
		func(options func() testenv.AgentOptions, reason string) {
			agent := testenv.LaunchAgent(GinkgoT(), options())
			Expect(agent.Wait()).To(Equal(1), agent.Log())
			Expect(agent.LogTail(1)).To(And(ContainSubstring("\terror\t"), ContainSubstring(reason)))
		},
		Entry("with two namespaces", func() testenv.AgentOptions {
			return testenv.AgentOptions{Kubeconfig: cluster.Kubeconfig, Namespace: "a,b"}
		}, "one namespace"),
		Entry("in a Pod that does not name its Deployment", func() testenv.AgentOptions {
			options := newInPodOptions()
			options.Env = append(options.Env, "OPERATOR_NAME=")

			return options
		}, "OPERATOR_NAME"),
		Entry("with an election outside a cluster",
			func() testenv.AgentOptions { return newOutOfClusterOptions("--leader-elect") }, "--leader-elect=false"),
		Entry("with an unknown terminating namespace inclusion",
			func() testenv.AgentOptions {
				return newOutOfClusterOptions("--default-terminating-namespace-inclusion=Never")
			}, "IfMatch or Drop"),
		Entry("with an unknown TLS version",
			func() testenv.AgentOptions { return newOutOfClusterOptions("--tls-min-version=bogus") }, "unknown TLS version"),
		Entry("with an unknown cipher",
			func() testenv.AgentOptions { return newOutOfClusterOptions("--tls-cipher-suites=bogus") }, "unknown TLS cipher"),
		Entry("with an empty target kubeconfig", func() testenv.AgentOptions {
			applyDeployment("false")

			return newInPodOptions("--target-kubeconfig-path=" + writeTempFile("kubeconfig", ""))
		}, "--target-kubeconfig-path"),
	)

	DescribeTable("stops the controller with 0",
		func(signal os.Signal) {
			agent := startAgent(newOutOfClusterOptions("--logtostderr=false", "--vmodule=reflector=4", "--skip_headers",
				"--log_dir", "/nowhere", "--legacy_stderr_threshold_behavior=false", "--decryption-concurrency=9", "--target-kubeconfig-path="))
			agent.Signal(signal)
			Expect(agent.Wait()).To(BeZero())
		},
		Entry("on SIGTERM", syscall.SIGTERM),
		Entry("on SIGINT", syscall.SIGINT),
	)

	It("authenticates with the Pod's service account", func() {
		env := buildPodEnvironment(namespace)
		dir := filepath.Dir(writeTempFile("namespace", namespace))
		writeFile(filepath.Join(dir, "token"), []byte(cluster.CreateToken(namespace, "agent")))
		writeFile(filepath.Join(dir, "ca.crt"), cluster.Config.CAData)
		cluster.RunKubectl("create", "clusterrolebinding", namespace, "--clusterrole=cluster-admin",
			"--serviceaccount="+namespace+":agent")

		host, port, err := net.SplitHostPort(strings.Trim(strings.TrimPrefix(cluster.Config.Host, "https://"), "/"))
		Expect(err).NotTo(HaveOccurred())

		startAgent(testenv.AgentOptions{Namespace: namespace, Args: []string{"--leader-elect"}, Env: append(env,
			process.ServiceAccountDirVariable+"="+dir, "KUBERNETES_SERVICE_HOST="+host, "KUBERNETES_SERVICE_PORT="+port)})
		Eventually(getLeader).ShouldNot(BeEmpty())
	})

	It("serves profiles on their own address", func() {
		address := testenv.ReserveAddress(GinkgoT())
		agent := startAgent(newOutOfClusterOptions("--pprof-bind-address=" + address))

		Eventually(getHTTPStatus).WithArguments("http://"+address+"/debug/pprof/heap", "", noTLS).Should(Equal(http.StatusOK))
		Expect(agent.GetProbeStatus("/debug/pprof/heap")).To(Equal(http.StatusNotFound))
	})
})

var _ = Describe("The watched namespaces", policiesLabel, func() {
	DescribeTable("are",
		func(options func() testenv.AgentOptions, expectOCM, expectOther bool) {
			ocm, _ := applyEnforcedPolicy(cluster.EnsureNamespace("open-cluster-management-policies"), namespace+"-ocm")
			other, _ := applyEnforcedPolicy(cluster.CreateNamespace("other"), "other")
			startAgent(options())

			// This policy is created last, so the others have been dequeued by the time it has a status.
			own, _ := applyEnforcedPolicy(namespace, "own")
			waitUntilCompliant(own)

			for policy, handled := range map[testenv.Ref]bool{ocm: expectOCM, other: expectOther} {
				if handled {
					waitUntilCompliant(policy)
				} else {
					Consistently(cluster.NewFieldGetter(policy, "status")).Should(BeEmpty(), policy.String())
				}
			}
		},
		Entry("the named one and Open Cluster Management's", func() testenv.AgentOptions { return newOutOfClusterOptions() }, true, false),
		Entry("only the named one if the flag is false",
			func() testenv.AgentOptions { return newOutOfClusterOptions("--enable-ocm-policy-namespace=false") }, false, false),
		Entry("only the named one when hosted",
			func() testenv.AgentOptions {
				return newOutOfClusterOptions("--target-kubeconfig-path=" + cluster.Kubeconfig)
			}, false, false),
		Entry("all if none is named",
			func() testenv.AgentOptions { return testenv.AgentOptions{Kubeconfig: cluster.Kubeconfig} }, true, true),
	)
})
