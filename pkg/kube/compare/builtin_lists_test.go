package compare

import "testing"

func TestAutoscalerMetricsAreUpdatedInPlace(t *testing.T) {
	const (
		cpu    = `{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}`
		memory = `{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}`
		bytes  = `{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}`
	)
	newQueue := func(name, value string) string {
		return `{type: External, external: {metric: {name: m, selector: {matchLabels: {q: ` + name + `}}}, target: {value: ` + value + `}}}`
	}
	runCases(t, "HorizontalPodAutoscaler", "spec: {metrics: [", "]}", []comparisonCase{
		{mustHave, bytes, memory + "," + cpu, different, bytes + "," + cpu},
		{mustHave, memory, cpu, different, cpu + "," + memory},
		{mustHave, newQueue("b", "2"), newQueue("a", "1"), different, newQueue("a", "1") + "," + newQueue("b", "2")},
		{mustHave, newQueue("b", "2"), newQueue("a", "1") + "," + newQueue("b", "1"), different,
			newQueue("a", "1") + "," + newQueue("b", "2")},
	})
}

func TestIngressItemsAreUpdatedInPlace(t *testing.T) {
	newRule := func(host, path, port string) string {
		return `{host: ` + host + `, http: {paths: [{path: ` + path + `, backend: {service: {port: {` + port + `}}}}]}}`
	}
	first := newRule("a", "/a", "number: 1")
	runCases(t, "Ingress", "spec: {rules: [", "]}", []comparisonCase{
		{mustHave, newRule("a", "/a", "name: web"), first, different, ``},
		{mustHave, newRule("b", "/a", "number: 1"), first, different, first + "," + newRule("b", "/a", "number: 1")},
		{mustHave, newRule("a", "/b", "number: 2"), first + "," + newRule("a", "/b", "number: 1"), different,
			first + "," + newRule("a", "/b", "number: 2")},
		{mustHave, `{http: {paths: [{path: /, pathType: Exact}]}}`, `{http: {paths: [{path: /, pathType: Prefix}]}}`, different, ``},
	})
	runCases(t, "Ingress", "spec: {tls: [", "]}", []comparisonCase{
		{mustHave, `{hosts: [a, b], secretName: new}`, `{hosts: [b, a], secretName: old}`, different, `{hosts: [b, a], secretName: new}`},
		{mustHave, `{hosts: [b], secretName: s}`, `{hosts: [a], secretName: s}`, different, `{hosts: [a, b], secretName: s}`},
	})
}

func TestPodListsWithoutAMergeKey(t *testing.T) {
	const a, b = `{configMapRef: {name: a}}`, `{secretRef: {name: a}}`
	runCases(t, "Deployment", "spec: {template: {spec: {containers: [{name: app, envFrom: [", "]}]}}}", []comparisonCase{
		{mustHave, a + "," + b, b + "," + a, equal, ``},
		{mustOnlyHave, a + "," + b, b + "," + a, different, ``},
		{mustHave, a + "," + b, b, different, ``},
		{mustHave, `{configMapRef: {name: a, optional: true}}`, a, different, ``},
	})
	runCases(t, "Deployment", "spec: {template: {spec: {volumes: [{name: a, projected: {sources: [", "]}}]}}}", []comparisonCase{
		{mustHave, `{serviceAccountToken: {path: a, audience: b}}`, `{serviceAccountToken: {path: a, audience: c}}`, different, ``},
		{mustHave, `{secret: {name: a, items: [{key: b, path: p}]}}`, `{secret: {name: a, items: [{key: c, path: p}]}}`, different, ``},
		{mustHave, `{downwardAPI: {items: [{path: a}]}}`, `{podCertificate: {keyType: a}}`, different,
			`{podCertificate: {keyType: a}}, {downwardAPI: {items: [{path: a}]}}`},
	})
}
