package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyagent/policy-agent/controllers"
)

func parseControllerFlags(t *testing.T, args string) *controllerOptions {
	t.Helper()

	var o controllerOptions

	o.addFlags(pflag.NewFlagSet("controller", pflag.ContinueOnError))

	if err := o.flags.Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}

	return &o
}

func TestRateLimitAppliesOnlyWhenAFlagIsSet(t *testing.T) {
	type limit struct {
		qps   float32
		burst int
	}

	for args, expected := range map[string]limit{
		"":                                    {-1, 0},
		"--evaluation-backoff=3":              {-1, 0},
		"--evaluation-concurrency=4":          {60, 89},
		"--evaluation-concurrency=65535":      {983025, 1441771},
		"--client-max-qps=2.5":                {2.5, 45},
		"--client-burst=7":                    {30, 7},
		"--client-max-qps=0 --client-burst=0": {5, 10},
		"--evaluation-concurrency=4 --client-max-qps=-1":                 {-1, 89},
		"--evaluation-concurrency 4 --client-max-qps 9 --client-burst 8": {9, 8},
	} {
		qps, burst := parseControllerFlags(t, args).rateLimit()
		NewWithT(t).Expect(limit{qps, burst}).To(Equal(expected), args)
	}
}

func TestWatchedNamespaces(t *testing.T) {
	for _, c := range []struct {
		variable, args string
		expected       []string
	}{
		{"", "", []string{""}},
		{"a", "", []string{"a", ocmPolicyNamespace}},
		{"a", "--target-kubeconfig-path=", []string{"a", ocmPolicyNamespace}},
		{"a", "--target-kubeconfig-path=target", []string{"a"}},
		{"a", "--enable-ocm-policy-namespace=false", []string{"a"}},
		{ocmPolicyNamespace, "", []string{ocmPolicyNamespace}},
	} {
		t.Setenv("WATCH_NAMESPACE", c.variable)
		NewWithT(t).Expect(parseControllerFlags(t, c.args).parseWatchedNamespaces()).To(Equal(c.expected), "%+v", c)
	}
}

func TestFlagsAreCopiedToReconcilerConfig(t *testing.T) {
	g := NewWithT(t)
	t.Setenv("WATCH_NAMESPACE", "")
	t.Setenv("OPERATOR_NAME", "agent")

	g.Expect(parseControllerFlags(t, "").buildConfig("")).To(Equal(controllers.Config{
		Namespaces: []string{""}, ClusterName: "acm-managed-cluster", OperatorHistoryLength: 10, PreventionByAnnotation: true,
	}))
	g.Expect(parseControllerFlags(t, "--enable-prevention=false").buildConfig("")).To(HaveField("PreventionByAnnotation", false))

	o := parseControllerFlags(t, `--cluster-name=edge --evaluation-concurrency=3 --evaluation-backoff=4
		--default-terminating-namespace-inclusion=Drop --enable-operator-policy --operator-policy-default-namespace=ops
		--operator-policy-status-history-length=5 --template-function-denylist=lookup`)
	g.Expect(o.flags.Set("template-function-denylist", "fromSecret, now,")).To(Succeed())
	g.Expect(o.buildConfig("pod")).To(Equal(controllers.Config{
		Namespaces: []string{""}, ClusterName: "edge", Deployment: types.NamespacedName{Namespace: "pod", Name: "agent"},
		Concurrency: 3, Backoff: 4 * time.Second, Denylist: []string{"lookup", "fromSecret", "now"},
		DropTerminatingNamespaces: true, OperatorPolicy: true, OperatorDefaultNamespace: "ops", OperatorHistoryLength: 5,
		PreventionByAnnotation: true,
	}))
}

func TestFlagsAreDocumentedWithTheirDefaults(t *testing.T) {
	g := NewWithT(t)

	document, err := os.ReadFile("../../docs/flags.md")
	g.Expect(err).NotTo(HaveOccurred())

	for _, cmd := range []*cobra.Command{newControllerCommand(), newTriggerUninstallCommand()} {
		var rows []string

		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			switch {
			case f.Hidden:
			case f.DefValue == "" || f.DefValue == "[]":
				rows = append(rows, "| `--"+f.Name+"` | |")
			default:
				rows = append(rows, "| `--"+f.Name+"` | `"+f.DefValue+"` |")
			}
		})

		_, section, _ := strings.Cut(string(document), "\n## `"+cmd.Name()+"`\n")
		section, _, _ = strings.Cut(section, "\n## ")

		g.Expect(regexp.MustCompile("(?m)^\\| `--[a-z-]+` \\|[^|]+\\|").FindAllString(section, -1)).
			To(ConsistOf(rows), cmd.Name())
	}
}
