package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/test/testenv"
)

// manifestGenerator generates valid manifests from few names and values, so that two of one kind often overlap.
type manifestGenerator struct{ *rand.Rand }

func (g manifestGenerator) chooseString(choices ...string) string {
	return choices[g.IntN(len(choices))]
}

// chooseList returns a list of at least one of items, in random order.
func (g manifestGenerator) chooseList(items ...string) string {
	g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return "[" + strings.Join(items[:1+g.IntN(len(items))], ", ") + "]"
}

func (g manifestGenerator) generateContainer(name string) string {
	newEnv := func(name string) string {
		return formatFlowMap("name: "+name, g.chooseString("value: one", "value: two", `value: "$(A)$(B)"`, `value: ""`,
			"valueFrom: {secretKeyRef: {name: s, key: k}}", "valueFrom: {fieldRef: {fieldPath: metadata.name}}"))
	}
	pickHandler := func() string {
		return g.chooseString("exec: {command: [check]}", "httpGet: {port: 80}", "httpGet: {port: web}", "tcpSocket: {port: 80}")
	}
	return formatFlowMap("name: "+name, "image: "+g.chooseString("one", "two"), "command: "+g.chooseList("tini", "sh", "run", "run"),
		"env: "+g.chooseList(newEnv("A"), newEnv("A"), newEnv("B"), newEnv("C")),
		"envFrom: "+g.chooseList("{configMapRef: {name: a}}", "{secretRef: {name: a}}", "{configMapRef: {name: b}, prefix: B}"),
		g.chooseString("", "livenessProbe: {"+pickHandler()+"}"), g.chooseString("", "lifecycle: {preStop: {"+pickHandler()+"}}"),
		g.chooseString("", "securityContext: {seccompProfile: {type: RuntimeDefault}}",
			"securityContext: {seccompProfile: {type: Localhost, localhostProfile: p}}"))
}

func (g manifestGenerator) generateWorkload(strategy string) string {
	newVolume := func(name string) string {
		return formatFlowMap("name: "+name, g.chooseString("emptyDir: {}", "secret: {secretName: s}", "hostPath: {path: /tmp}",
			"configMap: {name: c, items: [{path: p, key: "+g.chooseString("a", "b")+"}]}"))
	}
	podSpec := formatFlowMap("containers: "+g.chooseList(g.generateContainer("app"), g.generateContainer("proxy")),
		"initContainers: "+g.chooseList("{name: wait, image: one}", "{name: migrate, image: one}"),
		"volumes: "+g.chooseList(newVolume("a"), newVolume("b")),
		g.chooseString("", `serviceAccountName: ""`, "serviceAccountName: admin", "serviceAccount: viewer"))
	return "spec: " + formatFlowMap(strategy, "selector: {matchLabels: {a: b}}",
		"template: {metadata: {labels: {a: b}}, spec: "+podSpec+"}")
}

func (g manifestGenerator) generateAutoscaler() string {
	newMetric := func(resource string) string {
		return "{type: Resource, resource: {name: " + resource + ", target: {" + g.chooseString("type: Utilization, averageUtilization: 50",
			"type: Utilization, averageUtilization: 90", "type: AverageValue, averageValue: 0.5") + "}}}"
	}
	external := "{type: External, external: {metric: {name: m}, target: {" +
		g.chooseString("type: Value, value: 1", "type: AverageValue, averageValue: 2") + "}}}"
	return "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 3, metrics: " +
		g.chooseList(newMetric("cpu"), newMetric("memory"), external) + "}"
}

func (g manifestGenerator) generateIngress() string {
	newPath := func(path string) string {
		return formatFlowMap("path: "+path, "pathType: "+g.chooseString("Prefix", "Exact"), "backend: "+g.chooseString(
			"{service: {name: a, port: {number: 80}}}", "{service: {name: b, port: {name: web}}}", "{resource: {kind: Bucket, name: a}}"))
	}
	newRule := func(host string) string {
		return formatFlowMap(host, "http: {paths: "+g.chooseList(newPath("/"), newPath("/a"))+"}")
	}
	return "spec: {rules: " + g.chooseList(newRule("host: a.example.com"), newRule("host: b.example.com"), newRule("")) +
		", tls: [{hosts: " + g.chooseList("a.example.com", "b.example.com") + ", secretName: " + g.chooseString("one", "two") + "}]}"
}

// generateManifest returns a manifest of the kind that kindIndex selects. Only a definition has null map entries.
func (g manifestGenerator) generateManifest(kindIndex int, name string, isDefinition bool) string {
	pickValue := func() string {
		if isDefinition {
			return g.chooseString("one", "two", "null")
		}
		return g.chooseString("one", "two")
	}
	meta := formatName(name) + ", labels: {" + g.chooseString("a", "b") + ": " + pickValue() + "}"
	switch kindIndex % 8 {
	case 0:
		return newManifest("apps/v1", "Deployment", meta, g.generateWorkload(
			g.chooseString("", "strategy: {type: Recreate}", "strategy: {rollingUpdate: {maxSurge: 2}}")))
	case 1:
		return newManifest("apps/v1", "StatefulSet", meta, g.generateWorkload(
			g.chooseString("", "updateStrategy: {type: OnDelete}", "updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}")))
	case 2:
		return newManifest("autoscaling/v2", "HorizontalPodAutoscaler", meta, g.generateAutoscaler())
	case 3:
		return newManifest("networking.k8s.io/v1", "Ingress", meta, g.generateIngress())
	case 4:
		return newManifest("policy/v1", "PodDisruptionBudget", meta,
			"spec: {"+g.chooseString("minAvailable: 1", "minAvailable: 50%", "maxUnavailable: 0")+"}")
	case 5:
		return newManifest("v1", "Service", meta, "spec: "+formatFlowMap(
			"ports: "+g.chooseList("{name: a, port: "+g.chooseString("80", "81")+"}", "{name: b, port: 53, protocol: UDP}"),
			g.chooseString("type: ClusterIP", "type: NodePort", "type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.0/8]")))
	case 6:
		return newManifest("v1", "ConfigMap", meta, g.chooseString("binaryData: {a: YQ==}", "data: {a: "+pickValue()+", b: "+pickValue()+"}"))
	default:
		newItem := func(name string) string {
			return "{name: " + name + ", v: " + g.chooseString("1", "2", "null", "[a]") + "}"
		}
		return newManifest("example.com/v1", "Widget", meta, "spec: {items: "+g.chooseList(newItem("a"), newItem("b"), newItem("c"))+"}")
	}
}

var _ = DescribeTable("One repair makes a generated object valid and compliant, and a second writes nothing",
	func(ctx context.Context, complianceType string, seed int) {
		const objectCount = 64
		g := manifestGenerator{rand.New(rand.NewPCG(uint64(seed), 0))}
		var templates []string
		for i := range objectCount {
			name := fmt.Sprint("generated-", i)
			// The policy creates every ninth object.
			if i%9 != 0 {
				// Server-side apply would reject duplicate env entries.
				object := testenv.ParseManifest(GinkgoT(), expandNamespace("---\n"+g.generateManifest(i, name, false)))[0]
				Expect(cluster.Client.Create(ctx, &object.Unstructured)).To(Succeed())
			}
			templates = append(templates, newObjectTemplate(complianceType, g.generateManifest(i, name, true), nil))
		}
		text := "[" + strings.Join(templates, ",\n") + "]"
		isObjectWrite := func(r testenv.Request) bool { return r.IsWrite() && r.Namespace == ns }

		first := newRawPolicy("enforce", text).apply().waitForState(compliant)
		writes := sharedFixture.proxy.ListRequests(isObjectWrite)
		Expect(len(writes)).To(BeNumerically(">", objectCount/2))
		writtenPaths := map[string]bool{}
		for _, write := range writes {
			Expect(write.Status).To(BeNumerically("<", 300), "%s: %s", write.Path, write.Body)
			if write.Verb != "create" {
				Expect(writtenPaths).NotTo(HaveKey(write.Path), "second repair: %s", write.Body)
				writtenPaths[write.Path] = true
			}
		}
		first.deleteAndWait()

		newRawPolicy("inform", text).apply().waitForState(compliant)
		newRawPolicy("enforce", text).apply().waitForState(compliant)
		Expect(sharedFixture.countRequests(isObjectWrite)).To(Equal(len(writes)))
	},
	Entry("musthave", "musthave", 1),
	Entry("musthave with another seed", "musthave", 2),
	Entry("mustonlyhave", "mustonlyhave", 3),
)
