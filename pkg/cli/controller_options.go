package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/policyagent/policy-agent/controllers"
)

const ocmPolicyNamespace = "open-cluster-management-policies"

type controllerOptions struct {
	server serverOptions
	flags  *pflag.FlagSet

	targetKubeconfig, hubKubeconfig, templatesKubeconfig string

	clusterName        string
	heartbeat          bool
	ocmPolicyNamespace bool
	policyMetrics      bool
	prevention         bool

	concurrency    uint16
	backoffSeconds uint32
	qps            float32
	burst          uint16

	denylist              []string
	terminatingNamespaces string

	operatorPolicy    bool
	operatorNamespace string
	operatorHistory   uint16
}

func (o *controllerOptions) addFlags(flags *pflag.FlagSet) {
	o.flags = flags
	o.server.addFlags(flags)

	flags.StringVar(&o.targetKubeconfig, "target-kubeconfig-path", "",
		"kubeconfig of the cluster that holds the objects, if that is another one (hosted mode)")
	flags.StringVar(&o.clusterName, "cluster-name", "acm-managed-cluster", "this cluster's namespace on the hub")
	flags.BoolVar(&o.heartbeat, "enable-lease", false, "renew the Lease that reports the add-on's liveness to the hub")
	flags.StringVar(&o.hubKubeconfig, "hub-kubeconfig-path", "/var/run/klusterlet/kubeconfig",
		"kubeconfig of the hub, for that Lease only")
	flags.StringVar(&o.templatesKubeconfig, "standalone-hub-templates-kubeconfig-path", "",
		"kubeconfig of the hub, to resolve hub templates here")
	flags.BoolVar(&o.ocmPolicyNamespace, "enable-ocm-policy-namespace", true,
		"also handle the policies in "+ocmPolicyNamespace+", unless hosted")
	flags.BoolVar(&o.policyMetrics, "enable-metrics", true, "export metrics about policies")
	flags.BoolVar(&o.prevention, "enable-prevention", false,
		"generate admission policies from spec.prevent; if explicitly false, not from the prevent annotation either")

	flags.Uint16Var(&o.concurrency, "evaluation-concurrency", 0,
		"number of policies evaluated concurrently; automatic if unset")
	flags.Uint32Var(&o.backoffSeconds, "evaluation-backoff", 0, "minimum seconds between evaluations of one policy")
	flags.Float32Var(&o.qps, "client-max-qps", 0,
		"API requests per second; unlimited unless this, --client-burst or --evaluation-concurrency is set")
	flags.Uint16Var(&o.burst, "client-burst", 0, "API requests in a burst, when there is a limit")
	flags.Uint8("decryption-concurrency", 5, "accepted for compatibility; no effect")

	flags.StringSliceVar(&o.denylist, "template-function-denylist", nil,
		"additional template functions to deny; comma-separated, repeatable")
	flags.StringVar(&o.terminatingNamespaces, "default-terminating-namespace-inclusion", "IfMatch",
		"whether a namespaceSelector includes terminating namespaces by default: IfMatch or Drop")

	flags.BoolVar(&o.operatorPolicy, "enable-operator-policy", false, "also handle OperatorPolicy")
	flags.StringVar(&o.operatorNamespace, "operator-policy-default-namespace", "",
		"namespace of the operators whose OperatorPolicy names none")
	flags.Uint16Var(&o.operatorHistory, "operator-policy-status-history-length", 10,
		"entries kept in the history of an OperatorPolicy")
}

// validateFlags rejects flag values that parse but are out of range.
func (o *controllerOptions) validateFlags() error {
	if o.flags.Changed("evaluation-concurrency") && o.concurrency == 0 {
		return errors.New("--evaluation-concurrency must be at least 1")
	}

	if qps := float64(o.qps); math.IsNaN(qps) || math.IsInf(qps, 0) {
		return errors.New("--client-max-qps must be a finite number")
	}

	return nil
}

// rateLimit returns a negative qps, which disables the limit, unless a rate or concurrency flag is set.
func (o *controllerOptions) rateLimit() (qps float32, burst int) {
	qpsSet, burstSet := o.flags.Changed("client-max-qps"), o.flags.Changed("client-burst")
	if !qpsSet && !burstSet && o.concurrency == 0 {
		return -1, 0
	}

	concurrency := cmp.Or(int(o.concurrency), 2)
	qps, burst = float32(15*concurrency), 22*concurrency+1

	// client-go treats zero as its own default.
	if qpsSet {
		qps = cmp.Or(o.qps, rest.DefaultQPS)
	}

	if burstSet {
		burst = cmp.Or(int(o.burst), rest.DefaultBurst)
	}

	return qps, burst
}

// buildConfig converts flags and environment variables to a controllers.Config, without its clusters and metrics.
// podNamespace is empty outside a cluster.
func (o *controllerOptions) buildConfig(podNamespace string) (controllers.Config, error) {
	config := controllers.Config{
		ClusterName:               o.clusterName,
		Concurrency:               int(o.concurrency),
		Backoff:                   time.Duration(o.backoffSeconds) * time.Second,
		DropTerminatingNamespaces: o.terminatingNamespaces == "Drop",
		Prevention:                o.prevention,
		PreventionByAnnotation:    !o.flags.Changed("enable-prevention"),
		OperatorPolicy:            o.operatorPolicy,
		OperatorDefaultNamespace:  o.operatorNamespace,
		OperatorHistoryLength:     int(o.operatorHistory),
	}

	if o.terminatingNamespaces != "IfMatch" && o.terminatingNamespaces != "Drop" {
		return config, fmt.Errorf("--default-terminating-namespace-inclusion must be IfMatch or Drop, not %q",
			o.terminatingNamespaces)
	}

	// A space after a comma must not leave a function allowed.
	for _, name := range o.denylist {
		name = strings.TrimSpace(name)
		if name != "" {
			config.Denylist = append(config.Denylist, name)
		}
	}

	var err error
	config.Namespaces, err = o.parseWatchedNamespaces()
	if err != nil {
		return config, err
	}

	if podNamespace != "" {
		config.Deployment = types.NamespacedName{Namespace: podNamespace, Name: os.Getenv("OPERATOR_NAME")}
		if config.Deployment.Name == "" {
			return config, errors.New("in a cluster, OPERATOR_NAME must be set to the name of the agent's Deployment")
		}
	}

	return config, nil
}

func (o *controllerOptions) parseWatchedNamespaces() ([]string, error) {
	namespace, set := os.LookupEnv("WATCH_NAMESPACE")

	switch {
	case !set:
		return nil, errors.New("WATCH_NAMESPACE must be set: to the namespace of the policies, or empty for all")
	case namespace == "":
		return []string{""}, nil
	case len(validation.IsDNS1123Label(namespace)) > 0:
		return nil, fmt.Errorf("WATCH_NAMESPACE must be the name of one namespace, or empty for all, not %q", namespace)
	case o.ocmPolicyNamespace && o.targetKubeconfig == "" && namespace != ocmPolicyNamespace:
		return []string{namespace, ocmPolicyNamespace}, nil
	default:
		return []string{namespace}, nil
	}
}
