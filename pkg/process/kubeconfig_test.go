package process

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()

	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}

	return path
}

func formatKubeconfig(host, user string) string {
	return `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: "https://` + host + `"}}], users: [{name: u, user: {` + user + `}}]}`
}

// simulatePod sets a Pod's environment variables and returns its service account directory.
func simulatePod(t *testing.T) string {
	dir := t.TempDir()
	writeFile(t, dir, "token", "token")
	writeFile(t, dir, "namespace", "agent\n")
	t.Setenv(ServiceAccountDirVariable, dir)
	t.Setenv("KUBERNETES_SERVICE_HOST", "::1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "6443")
	t.Setenv("KUBECONFIG", "")
	t.Setenv("OSDK_FORCE_RUN_MODE", "")

	return dir
}

func TestDefaultKubeconfigPrecedence(t *testing.T) {
	g, dir := NewWithT(t), simulatePod(t)

	g.Expect(LoadDefaultKubeconfig("")).To(And(
		HaveField("Host", "https://[::1]:6443"), HaveField("BearerTokenFile", filepath.Join(dir, "token"))))

	t.Setenv("KUBECONFIG", writeFile(t, dir, "variable", formatKubeconfig("variable.invalid", "")))
	g.Expect(LoadDefaultKubeconfig("")).To(HaveField("Host", "https://variable.invalid"))
	g.Expect(LoadDefaultKubeconfig(writeFile(t, dir, "flag", formatKubeconfig("flag.invalid", "")))).To(HaveField("Host", "https://flag.invalid"))
}

func TestEmptyKubeconfigIsNotThePodsCluster(t *testing.T) {
	_, err := LoadKubeconfig(writeFile(t, simulatePod(t), "empty", ""))
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("no cluster is configured")))
}

func TestPodNamespace(t *testing.T) {
	g, dir := NewWithT(t), simulatePod(t)
	g.Expect(ReadPodNamespace()).To(Equal("agent"))

	writeFile(t, dir, "namespace", "")
	g.Expect(ReadPodNamespace()).Error().To(MatchError(ContainSubstring("is empty")))

	t.Setenv("OSDK_FORCE_RUN_MODE", "local")
	g.Expect(ReadPodNamespace()).To(BeEmpty())

	t.Setenv("OSDK_FORCE_RUN_MODE", "")
	t.Setenv(ServiceAccountDirVariable, t.TempDir())
	g.Expect(ReadPodNamespace()).To(BeEmpty())
}

func TestCredentialsDetectRotation(t *testing.T) {
	content := formatKubeconfig("hub.invalid", "client-certificate: tls.crt, client-key: tls.key")

	for name, c := range map[string]struct{ file, content, expected string }{
		"same content":        {file: "kubeconfig", content: content},
		"new kubeconfig":      {file: "kubeconfig", content: "other", expected: "kubeconfig"},
		"new certificate":     {file: "tls.crt", content: "other", expected: "tls.crt"},
		"removed":             {file: "tls.crt", expected: "tls.crt"},
		"absent file created": {file: "late", content: content, expected: "late"},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			writeFile(t, dir, "tls.crt", "certificate")
			writeFile(t, dir, "tls.key", "key")

			var credentials Credentials

			g.Expect(credentials.Load(writeFile(t, dir, "kubeconfig", content))).NotTo(BeNil())
			g.Expect(credentials.Load(filepath.Join(dir, "late"))).Error().To(HaveOccurred())
			g.Expect(credentials.Check(nil)).To(Succeed())

			if path := writeFile(t, dir, c.file, c.content); c.content == "" {
				g.Expect(os.Remove(path)).To(Succeed())
			}

			if c.expected == "" {
				g.Expect(credentials.Check(nil)).To(Succeed())
			} else {
				g.Expect(credentials.Check(nil)).To(MatchError(ContainSubstring(c.expected + " has changed")))
			}
		})
	}
}
