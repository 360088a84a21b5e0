package compare

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"
)

func TestUnionsAreSwitched(t *testing.T) {
	podCases := []comparisonCase{
		{mustHave, `volumes: [{name: a, emptyDir: {}}]`, `volumes: [{name: a, secret: {secretName: b}}]`, different, ``},
		{mustHave, `containers: [{name: a, startupProbe: {grpc: {port: 1}}}]`,
			`containers: [{name: a, startupProbe: {exec: {command: [b]}, periodSeconds: 7}}]`, different,
			`containers: [{name: a, startupProbe: {grpc: {port: 1}, periodSeconds: 7}}]`},
		{mustHave, `containers: [{name: a, lifecycle: {preStop: {sleep: {seconds: 1}}}}]`,
			`containers: [{name: a, lifecycle: {preStop: {exec: {command: [b]}}}}]`, different, ``},
	}
	runCases(t, "Widget", "spec: {", "}", podCases)
	runCases(t, "Deployment", "spec: {template: {spec: {", "}}}", append(podCases, []comparisonCase{
		{mustHave, `securityContext: {seccompProfile: {type: RuntimeDefault}}`,
			`securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}`, different, ``},
		{mustHave, `containers: [{name: a, volumeMounts: [{mountPath: /a, subPath: ""}]}]`,
			`containers: [{name: a, volumeMounts: [{mountPath: /a, subPathExpr: b}]}]`, needsDryRun,
			`containers: [{name: a, volumeMounts: [{mountPath: /a, subPath: "", subPathExpr: b}]}]`},
	}...))
	runCases(t, "Deployment", "spec: {strategy: {", "}}", []comparisonCase{
		{mustHave, `type: Recreate`, `type: RollingUpdate, rollingUpdate: {maxSurge: 1}`, different, ``},
		{mustHave, `type: Recreate, rollingUpdate: null`, `type: RollingUpdate, rollingUpdate: {maxSurge: 1}`, different, `type: Recreate`},
		{mustHave, `rollingUpdate: {maxSurge: 1}`, `type: Recreate`, different, `type: RollingUpdate, rollingUpdate: {maxSurge: 1}`},
	})
	runCases(t, "DaemonSet", "spec: {updateStrategy: {", "}}", []comparisonCase{
		{mustHave, `type: OnDelete`, `type: OnDelete, rollingUpdate: {maxSurge: 1}`, equal, ``},
		{mustHave, `rollingUpdate: {maxSurge: 1}`, `type: OnDelete`, different, `type: OnDelete, rollingUpdate: {maxSurge: 1}`},
	})
	runCases(t, "PodDisruptionBudget", "spec: {", "}", []comparisonCase{
		{mustHave, `maxUnavailable: 0`, `minAvailable: 1, selector: {}`, different, `maxUnavailable: 0, selector: {}`},
		{mustHave, `maxUnavailable: 1, minAvailable: 1`, `minAvailable: 1`, different, ``},
	})
	runCases(t, "Service", "spec: {", "}", []comparisonCase{
		{mustHave, `type: ClusterIP`, `type: LoadBalancer, loadBalancerSourceRanges: [a]`, different, ``},
		{mustHave, `loadBalancerSourceRanges: [a]`, `type: ClusterIP`, different, `type: ClusterIP, loadBalancerSourceRanges: [a]`},
	})
	runCases(t, "CustomResourceDefinition", "spec: {conversion: {", "}}", []comparisonCase{
		{mustHave, `strategy: None`, `strategy: Webhook, webhook: {clientConfig: {url: a}}`, different, ``},
	})
	runCases(t, "ConfigMap", "", "", []comparisonCase{
		{mustHave, `data: {a: b}`, `binaryData: {a: Yg==, c: Yg==}`, different, `data: {a: b}, binaryData: {c: Yg==}`},
	})
}

func TestServiceAccountAlias(t *testing.T) {
	const admin = `serviceAccountName: admin, serviceAccount: admin`
	runCases(t, "Deployment", "spec: {template: {spec: {", "}}}", []comparisonCase{
		{mustHave, `serviceAccountName: ""`, admin, needsDryRun, ``},
		{mustHave, `serviceAccountName: null`, admin, needsDryRun, ``},
		{mustHave, `serviceAccount: ""`, admin, needsDryRun, ``},
		{mustHave, `serviceAccount: a`, admin, different, `serviceAccountName: a, serviceAccount: a`},
		{mustHave, `serviceAccount: admin`, admin, equal, ``},
	})
	runCases(t, "Pod", "spec: {", "}", []comparisonCase{
		{mustHave, `serviceAccountName: ""`, admin, needsDryRun, ``},
		{mustHave, `serviceAccountName: ""`, `serviceAccountName: default, serviceAccount: default`, equal, ``},
	})
}

// TestTablesNameExistingFields guards against a misspelled or renamed type or field, which would disable its rule.
func TestTablesNameExistingFields(t *testing.T) {
	for gvk := range scheme.Scheme.AllKnownTypes() {
		GetBuiltinSchema(gvk)
	}
	typesByName := map[string][]reflect.Type{}
	for goType := range builtinSchemaCache.structs {
		typesByName[getTypeName(goType)] = append(typesByName[getTypeName(goType)], goType)
	}
	checkField := func(typeName, path string) {
		if !slices.ContainsFunc(typesByName[typeName], func(goType reflect.Type) bool {
			s := builtinSchemaCache.structs[goType]
			for name := range strings.SplitSeq(path, ".") {
				s = s.Field(name)
			}

			return s != nil
		}) {
			t.Errorf("%s has no field %s", typeName, path)
		}
	}

	for typeName, rules := range builtinListRules {
		for _, field := range slices.Concat(rules.key, rules.alternateKey, rules.qualifiers) {
			checkField(typeName, field.name)
		}
	}
	for typeName, u := range builtinUnions {
		for _, field := range slices.AppendSeq(slices.Concat(u.alternatives...), maps.Keys(u.members)) {
			checkField(typeName, field)
		}
		if u.discriminator != "" {
			checkField(typeName, u.discriminator)
		}
	}
	for _, typeName := range oneOfStructs {
		if typesByName[typeName] == nil {
			t.Errorf("%s does not exist", typeName)
		}
	}
}
