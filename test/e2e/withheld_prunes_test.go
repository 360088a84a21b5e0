package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// generatePruneSteps returns a random sequence of the steps that the table below executes.
func generatePruneSteps(seed uint64, stepCount int) []string {
	choices := []string{"require a", "require b", "drop a", "drop b", "replace a", "replace b", "window", "exemption", "restart"}
	random := rand.New(rand.NewPCG(seed, 0))
	steps := make([]string, stepCount)
	for i := range steps {
		steps[i] = choices[random.IntN(len(choices))]
	}
	return steps
}

// Without these controls, a policy prunes an object as soon as it drops its template, and keeps any later object with that name.
var _ = DescribeTable("Windows, exemptions and restarts cause no additional deletion", func(steps []string) {
	s := newFixture(cluster).startAgent()
	required, revision := sets.New("a", "b"), 0
	buildPolicy := func() policyBuilder {
		revision++
		templates := []string{mustNotHave(newConfigMap(fmt.Sprint("absent-", revision), ""))}
		for _, name := range sets.List(required) {
			templates = append(templates, mustHave(newConfigMap(name, "a: '1'")))
		}
		return newEnforcePolicy(templates...).withPruning("DeleteAll")
	}
	p := buildPolicy().applyWithName(s, ns).waitUntilCompliant()

	// expectedUIDs holds the objects that another client created after the policy dropped their templates.
	expectedUIDs := map[string]types.UID{}
	checkObjects := func() {
		GinkgoHelper()
		for name, uid := range expectedUIDs {
			Expect(cluster.Get(newConfigMapRef(name))).To(And(Not(BeNil()), HaveField("GetUID()", uid)), "ConfigMap %s", name)
		}
	}
	removeFuncs := map[string]func(){}
	for _, step := range steps {
		By(step)
		action, name, _ := strings.Cut(step, " ")
		switch {
		case removeFuncs[action] != nil:
			removeFuncs[action]()
			delete(removeFuncs, action)
		case action == "window":
			window := cluster.FreezePolicy(p.Ref, ns, false)
			removeFuncs[action] = func() { cluster.Delete(window) }
		case action == "exemption":
			exemption := cluster.ExemptPolicy(p.Ref, ns, time.Now().Add(time.Hour), "{name: a}")
			removeFuncs[action] = func() { cluster.Delete(exemption) }
		case action == "restart":
			s.agent.Kill()
			s.startAgent()
		case action == "require":
			required.Insert(name)
			delete(expectedUIDs, name)
		case action == "drop":
			required.Delete(name)
		case action == "replace" && !required.Has(name):
			cluster.Delete(newConfigMapRef(name))
			expectedUIDs[name] = cluster.Get(createObject(newConfigMap(name, "owner: other"))).GetUID()
		}
		p.updateSpec(buildPolicy())
		p.waitForStatus("lastEvaluatedGeneration", p.getObject().Field("metadata.generation").String())
		checkObjects()
	}

	for _, removeControl := range removeFuncs {
		removeControl()
	}
	p.deleteAndWait()
	checkObjects()
	for name := range required {
		Expect(cluster.Get(newConfigMapRef(name))).To(BeNil(), "ConfigMap %s", name)
	}
},
	// The first restart ensures that this agent, and not only the shared one, has observed the control.
	Entry("for an object that is replaced during a freeze", []string{"window", "restart", "drop a", "replace a", "restart", "window"}),
	Entry("for an object that is replaced while it is exempt", []string{"exemption", "restart", "drop a", "replace a", "exemption"}),
	Entry("with seed 1", generatePruneSteps(1, 25)),
	Entry("with seed 2", generatePruneSteps(2, 25)),
)
