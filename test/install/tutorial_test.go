package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/policyagent/policy-agent/test/testenv"
)

// localAgentSections are the tutorial's sections that a reader skips if the agent is installed in the cluster.
var localAgentSections = []string{"1. Install the CRDs", "2. Start the agent", "7. Stop the agent"}

// tutorialStep is an sh block of docs/tutorial.md.
type tutorialStep struct {
	section, script string
	// expectedOutput is the text block that follows the sh block, or "" if there is none.
	expectedOutput string
}

func readTutorialSteps() []tutorialStep {
	GinkgoHelper()

	var (
		steps             []tutorialStep
		section, language string
	)
	for line := range strings.Lines(readFile(testenv.ResolveProjectPath("docs", "tutorial.md"))) {
		text := strings.TrimSuffix(line, "\n")
		infoString, isFence := strings.CutPrefix(strings.TrimSpace(text), "```")

		switch {
		case isFence && language != "":
			language = ""
		case isFence:
			Expect(infoString).To(BeElementOf("sh", "text"), "language of a code block in section %q", section)
			language = infoString
			if language == "sh" {
				steps = append(steps, tutorialStep{section: section})
			}
			Expect(steps).NotTo(BeEmpty(), "a text block precedes the first sh block")
		case language == "sh":
			steps[len(steps)-1].script += line
		case language == "text":
			steps[len(steps)-1].expectedOutput += line
		case strings.HasPrefix(text, "## "):
			section = strings.TrimPrefix(text, "## ")
		}
	}

	return steps
}

// runTutorialSteps runs steps in one shell as the cluster's administrator. Every command must exit with code 0,
// and the standard output of each step must equal its expectedOutput, if that is set.
func runTutorialSteps(steps []tutorialStep) {
	GinkgoHelper()

	homeDir := testenv.TempDir(GinkgoT())
	Expect(os.Symlink(testenv.GetAgentBinaryPath(GinkgoT()), filepath.Join(homeDir, "policy-agent"))).To(Succeed())
	Expect(os.Symlink(cluster.KubectlPath(), filepath.Join(homeDir, "kubectl"))).To(Succeed())

	const separator = "\n--- end of step ---\n"
	var script strings.Builder
	// If a command fails, the background agent must exit too: gexec waits until every process has closed the output pipes.
	script.WriteString("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n")
	for _, step := range steps {
		fmt.Fprintf(&script, "%sprintf %%s '%s'\n", step.script, separator)
	}

	shell := exec.Command("bash", "-euo", "pipefail", "-c", script.String())
	shell.Dir = testenv.ResolveProjectPath()
	shell.Env = append(testenv.BuildCoverageEnv(), "KUBECONFIG="+cluster.Kubeconfig, "HOME="+homeDir, "TMPDIR="+homeDir,
		"PATH="+homeDir+string(os.PathListSeparator)+os.Getenv("PATH"))
	// After a timeout, the cleanup kills the shell and its children through their process group.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	session := requireValue(gexec.Start(shell, GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() {
		if session.ExitCode() == -1 {
			Expect(syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)).To(Succeed())
		}
	})
	Eventually(session).Should(gexec.Exit(0))

	outputs := strings.Split(string(session.Out.Contents()), separator)
	Expect(outputs).To(HaveLen(len(steps) + 1))

	checkedOutputCount := 0
	for i, step := range steps {
		if step.expectedOutput != "" {
			Expect(outputs[i]).To(Equal(step.expectedOutput), "standard output in section %q", step.section)
			checkedOutputCount++
		}
	}
	Expect(checkedOutputCount).NotTo(BeZero(), "the tutorial has no text block")
}

var _ = Describe("docs/tutorial.md", func() {
	// The tutorial starts from an empty cluster and deletes the CRDs, so each spec replaces the suite's cluster.
	BeforeEach(func() {
		suiteCluster := cluster
		DeferCleanup(func() { cluster = suiteCluster })
		cluster = testenv.StartCluster(GinkgoT())
	})

	It("prints the documented output with a local agent", func() {
		runTutorialSteps(readTutorialSteps())
	})

	It("prints the documented output with the Deployment's flags, WATCH_NAMESPACE and RBAC", func() {
		steps := readTutorialSteps()
		for _, section := range localAgentSections {
			stepCount := len(steps)
			steps = slices.DeleteFunc(steps, func(step tutorialStep) bool { return step.section == section })
			Expect(len(steps)).To(BeNumerically("<", stepCount), "the tutorial has no sh block in section %q", section)
		}

		installWithFullRBAC(".")
		agent := startPod()
		runTutorialSteps(steps)
		agent.stop()
	})
})
