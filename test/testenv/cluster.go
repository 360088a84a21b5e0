package testenv

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a real kube-apiserver with RBAC, and its etcd. It has no nodes and no controllers:
// there is no garbage collection, namespace finalization or status update.
type Cluster struct {
	// Config and Kubeconfig (a file's path) are the administrator's.
	Config     *rest.Config
	Kubeconfig string
	// Client and Clientset use the administrator's credentials, for requests that have no helper.
	Client    client.Client
	Clientset kubernetes.Interface

	t         T
	dir       string
	binaryDir string
	env       *envtest.Environment
}

// ClusterOptions configure StartClusterWithOptions.
type ClusterOptions struct {
	// CRDs are the directories or files of the CustomResourceDefinitions to install.
	CRDs []string
	// Flags are set on kube-apiserver, by name without dashes.
	Flags map[string]string
}

// GetAgentCRDDir returns the directory of the agent's CustomResourceDefinitions.
func GetAgentCRDDir() string { return ResolveProjectPath("deploy", "crds") }

// StartCluster starts a cluster and installs the CRDs in the directories or files in crds.
func StartCluster(t T, crds ...string) *Cluster {
	t.Helper()
	return StartClusterWithOptions(t, ClusterOptions{CRDs: crds})
}

// Without a logger, controller-runtime prints a stack trace after 30 seconds.
var silenceEnvtest = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// StartClusterWithOptions starts a cluster, which t's cleanup stops.
func StartClusterWithOptions(t T, opts ClusterOptions) *Cluster {
	t.Helper()
	silenceEnvtest()
	binaryDir, err := findServerBinaries()
	requireNoError(t, err, "downloading kube-apiserver and etcd")
	c := &Cluster{t: t, dir: TempDir(t), binaryDir: binaryDir}
	output, err := os.Create(filepath.Join(c.dir, "servers.log"))
	requireNoError(t, err, "creating servers.log")
	t.Cleanup(func() { _ = output.Close() })

	c.env = &envtest.Environment{
		UseExistingCluster:       new(false),
		BinaryAssetsDirectory:    binaryDir,
		CRDDirectoryPaths:        opts.CRDs,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: Timeout, PollInterval: PollInterval},
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: Timeout,
		// The data is discarded, and a graceful stop would wait a minute for open watches.
		ControlPlaneStopTimeout: time.Millisecond,
	}
	c.env.ControlPlane.Etcd = &envtest.Etcd{DataDir: filepath.Join(c.dir, "etcd"), Out: output, Err: output}
	c.env.ControlPlane.Etcd.Configure().Set("unsafe-no-fsync", "true")
	server := c.env.ControlPlane.GetAPIServer()
	// A fixed directory and port keep every credential valid across a restart.
	server.CertDir, server.Out, server.Err = c.dir, output, output
	server.Address, server.Port, _ = net.SplitHostPort(ReserveAddress(t))
	server.Configure().Set("advertise-address", loopbackIP).Set("endpoint-reconciler-type", "none")
	for name, value := range opts.Flags {
		server.Configure().Set(name, value)
	}

	t.Cleanup(func() { _ = c.env.Stop() }) // Stop reports the intended ControlPlaneStopTimeout as an error.
	c.Config, err = c.env.Start()
	if err != nil {
		serverLog, _ := os.ReadFile(output.Name())
		t.Fatalf("starting the control plane: %v\n%s", err, getLastLines(string(serverLog), 20))
	}
	c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
	c.Kubeconfig = c.WriteKubeconfig(c.Config)
	c.Client, err = client.New(c.Config, client.Options{})
	requireNoError(t, err, "creating a client")
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	requireNoError(t, err, "creating a clientset")
	return c
}

// WithT returns a copy of c that reports failures to t, for subtests that share a cluster.
func (c *Cluster) WithT(t T) *Cluster {
	shared := *c
	shared.t = t
	return &shared
}

// StopAPIServer kills kube-apiserver. Its data stays in etcd.
func (c *Cluster) StopAPIServer() {
	c.t.Helper()
	server := c.env.ControlPlane.GetAPIServer()
	_ = server.Stop() // Stop reports the intended ControlPlaneStopTimeout as an error.
	WaitUntil(c.t, "kube-apiserver to release its port", func() bool { return isAddressFree(server.HostPort()) })
}

// StartAPIServer starts a stopped kube-apiserver on the same port, and waits until it is ready.
func (c *Cluster) StartAPIServer() {
	c.t.Helper()
	requireNoError(c.t, c.env.ControlPlane.GetAPIServer().Start(), "starting kube-apiserver")
	WaitUntil(c.t, "kube-apiserver to be ready", func() bool {
		return c.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(newContext()).Error() == nil
	})
}

// RestartAPIServer kills kube-apiserver and starts it again.
func (c *Cluster) RestartAPIServer() {
	c.t.Helper()
	c.StopAPIServer()
	c.StartAPIServer()
}

// KubectlPath returns the path of the kubectl in the server binaries' directory.
func (c *Cluster) KubectlPath() string { return filepath.Join(c.binaryDir, "kubectl") }

// RunKubectl runs kubectl as the administrator and returns its combined stdout and stderr.
func (c *Cluster) RunKubectl(args ...string) string {
	c.t.Helper()
	baseArgs := []string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.dir, "kubectl")}
	cmd := exec.Command(c.KubectlPath(), append(baseArgs, args...)...)
	cmd.Env = append(os.Environ(), "KUBERC=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		c.t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// findServerBinaries returns the directory of kube-apiserver, etcd and kubectl, and downloads them on first use.
var findServerBinaries = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir, nil
	}
	cmd := exec.Command(ResolveProjectPath("build", "servers.sh"))
	cmd.Stderr = os.Stderr
	dir, err := cmd.Output()
	return string(bytes.TrimSpace(dir)), err
})

func getLastLines(text string, lineCount int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-lineCount):], "\n")
}
