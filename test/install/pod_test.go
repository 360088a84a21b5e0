package install_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"debug/elf"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/policyagent/policy-agent/pkg/process"
	"github.com/policyagent/policy-agent/test/testenv"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// pod simulates the kubelet for the installed Deployment: it writes the image and the volumes to a read-only directory,
// and runs the container's command with its ServiceAccount's token. If the test runs as root, the command runs as the image's user.
type pod struct {
	*gexec.Session
	template  corev1.PodTemplateSpec
	container corev1.Container
	root      string
	// addresses maps each container port's name to the loopback address that replaces it.
	addresses map[string]string
}

// startPod starts the Pod, in a chroot of the image's files if the test runs as root and the binary is static.
func startPod() *pod {
	GinkgoHelper()

	return preparePod().start(os.Geteuid() == 0 && isStatic(findImageBinary()))
}

func findImageBinary() string {
	if path := os.Getenv("POLICY_AGENT_STATIC_BIN"); path != "" {
		return path
	}

	return testenv.GetAgentBinaryPath(GinkgoT())
}

func isStatic(path string) bool {
	binary, err := elf.Open(path)
	if err != nil {
		return false
	}

	defer func() { _ = binary.Close() }()

	return binary.Section(".interp") == nil
}

// findInDockerfile returns the first capture group of pattern in the image's last stage.
func findInDockerfile(pattern string) string {
	GinkgoHelper()

	text := readFile(testenv.ResolveProjectPath("build", "Dockerfile"))
	match := regexp.MustCompile(`(?m)^` + pattern).FindStringSubmatch(text[strings.LastIndex(text, "\nFROM "):])
	Expect(match).NotTo(BeEmpty(), "the Dockerfile has no %s", pattern)

	return match[1]
}

func preparePod() *pod {
	GinkgoHelper()

	var deployment appsv1.Deployment

	Expect(cluster.Client.Get(context.Background(),
		client.ObjectKey{Namespace: agentNamespace, Name: agentName}, &deployment)).To(Succeed())

	template := deployment.Spec.Template
	p := &pod{template: template, container: template.Spec.Containers[0], root: testenv.TempDir(GinkgoT())}

	// The namespace's Pod Security level has to admit it.
	requireValue(cluster.Clientset.CoreV1().Pods(agentNamespace).Create(context.Background(),
		&corev1.Pod{Name: agentName, Spec: template.Spec},
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	Expect(p.container.SecurityContext.ReadOnlyRootFilesystem).To(HaveValue(BeTrue()))

	runCommand(exec.Command(testenv.ResolveProjectPath("build", "rootfs.sh"), findImageBinary(), p.root))
	writeFile(p.root+serviceAccountDir, "namespace", agentNamespace)
	writeFile(p.root+serviceAccountDir, "token", cluster.CreateToken(agentNamespace, template.Spec.ServiceAccountName))
	writeFile(p.root+serviceAccountDir, "ca.crt", string(cluster.Config.CAData))

	for _, mount := range p.container.VolumeMounts {
		index := slices.IndexFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		p.mountSecret(mount.MountPath, template.Spec.Volumes[index].Secret)
	}

	p.setFileModes(0o555)
	DeferCleanup(p.setFileModes, fs.FileMode(0o755))

	return p
}

func (p *pod) mountSecret(path string, source *corev1.SecretVolumeSource) {
	GinkgoHelper()

	var secret corev1.Secret

	err := cluster.Client.Get(context.Background(),
		client.ObjectKey{Namespace: agentNamespace, Name: source.SecretName}, &secret)
	if source.Optional != nil && *source.Optional {
		err = client.IgnoreNotFound(err)
	}

	Expect(err).NotTo(HaveOccurred())
	Expect(os.MkdirAll(p.root+path, 0o755)).To(Succeed())

	for key, value := range secret.Data {
		writeFile(p.root+path, key, string(value))
	}
}

func (p *pod) setFileModes(mode fs.FileMode) {
	Expect(filepath.WalkDir(p.root, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Chmod(path, mode))
	})).To(Succeed())
}

// start runs the container and waits for its probes. Without chroot, its paths are prefixed with the image's root.
func (p *pod) start(chroot bool) *pod {
	GinkgoHelper()

	root, attributes := p.root, &syscall.SysProcAttr{}
	server := requireValue(url.Parse(cluster.Config.Host))
	env := []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port()}

	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: uint32(requireValue(strconv.ParseUint(findInDockerfile(`USER (.*)`), 10, 32)))}
		Expect(attributes.Credential.Uid).To(BeEquivalentTo(1001))
	}

	if chroot {
		root, attributes.Chroot = "", p.root
	} else {
		env = append(env, "HOME="+root, "TMPDIR="+root, process.ServiceAccountDirVariable+"="+root+serviceAccountDir)
	}

	for _, variable := range p.container.Env {
		if variable.ValueFrom != nil {
			Expect(variable.ValueFrom.FieldRef.FieldPath).To(Equal("metadata.namespace"))

			variable.Value = agentNamespace
		}

		env = append(env, variable.Name+"="+variable.Value)
	}

	replacements := []string{"=/", "=" + root + "/"}
	p.addresses = map[string]string{}

	for _, port := range p.container.Ports {
		p.addresses[port.Name] = testenv.ReserveAddress(GinkgoT())
		replacements = append(replacements, "="+net.JoinHostPort("", strconv.Itoa(int(port.ContainerPort))), "="+p.addresses[port.Name])
	}

	args := slices.Concat(p.container.Command, p.container.Args)
	for i, arg := range args {
		args[i] = strings.NewReplacer(replacements...).Replace(arg)
	}

	p.Session = startProcess(&exec.Cmd{
		Path: filepath.Join(root, findInDockerfile(`ENV PATH=(\S+)`), args[0]), Args: args, Env: env,
		Dir: root + "/", SysProcAttr: attributes,
	})

	for _, probe := range []*corev1.Probe{p.container.StartupProbe, p.container.ReadinessProbe, p.container.LivenessProbe} {
		Eventually(func() int {
			Expect(p.Session).NotTo(gexec.Exit())

			status, _ := sendGetRequest("http://"+p.addresses[probe.HTTPGet.Port.StrVal]+probe.HTTPGet.Path, "")

			return status
		}).Should(Equal(http.StatusOK))
	}

	return p
}

// stop sends SIGTERM as the kubelet does, and expects exit code 0.
func (p *pod) stop() {
	GinkgoHelper()
	Eventually(p.Terminate()).Should(gexec.Exit(0))
}

// scrapeMetrics requests /metrics with a bearer token.
func (p *pod) scrapeMetrics(token string) (status int, body string) {
	return sendGetRequest("https://"+p.addresses["metrics"]+"/metrics", token)
}

// sendGetRequest returns status 0 if the request fails without a response.
func sendGetRequest(address, token string) (status int, body string) {
	request := requireValue(http.NewRequest(http.MethodGet, address, nil))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	selfSigned := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}

	response, err := (&http.Client{Transport: selfSigned, Timeout: testenv.Timeout}).Do(request)
	if err != nil {
		return 0, ""
	}

	defer func() { _ = response.Body.Close() }()

	return response.StatusCode, string(requireValue(io.ReadAll(response.Body)))
}
