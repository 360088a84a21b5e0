package compare

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAssignedValues(t *testing.T) {
	const (
		claim, volume = "apiVersion: v1, kind: PersistentVolumeClaim, ", "apiVersion: v1, kind: PersistentVolume, "
		pod, job      = "apiVersion: v1, kind: Pod, ", "apiVersion: batch/v1, kind: Job, "
		service       = "apiVersion: v1, kind: Service, "
		scheduledPod  = `spec: {nodeName: a, priority: 0, serviceAccountName: default, serviceAccount: default,
			tolerations: [{key: node.kubernetes.io/not-ready, effect: NoExecute}], volumes: [{name: kube-api-access-x}],
			containers: [{name: app, volumeMounts: [{name: kube-api-access-x, mountPath: /token}]}]}`
		generatedJob = "spec: {selector: {matchLabels: {controller-uid: u}}, template: {metadata: {labels: {job-name: j}}}"
	)
	for name, test := range map[string]struct {
		mode                Mode
		kind, desired, live string
		expectedDifferences []string
	}{
		"bound claim":      {mustOnlyHave, claim, "spec: {}", "spec: {volumeName: v, storageClassName: fast}", nil},
		"empty volumeName": {mustHave, claim, "spec: {volumeName: ''}", "spec: {volumeName: v}", nil},
		"other volumeName": {mustOnlyHave, claim, "spec: {volumeName: w}", "spec: {volumeName: v}", []string{"spec.volumeName"}},
		"claim without a class": {
			mustHave, claim, "spec: {storageClassName: ''}", "spec: {storageClassName: a}",
			[]string{"spec.storageClassName"},
		},
		"binding annotation": {
			mustOnlyHave, claim, "metadata: {annotations: {}}", "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes', a: b}}",
			[]string{"metadata.annotations.a"},
		},
		"partial claimRef": {mustOnlyHave, volume, "spec: {claimRef: {name: c}}", "spec: {claimRef: {name: c, uid: u}}", nil},
		"other claimRef": {
			mustHave, volume, "spec: {claimRef: {name: d}}", "spec: {claimRef: {name: c}}",
			[]string{"spec.claimRef.name"},
		},
		"allocated clusterIP":    {mustOnlyHave, service, "spec: {}", "spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1]}", nil},
		"headless Service":       {mustOnlyHave, service, "spec: {}", "spec: {clusterIP: None}", []string{"spec.clusterIP"}},
		"generated Job selector": {mustOnlyHave, job, "spec: {template: {}}", generatedJob + "}", nil},
		"manual Job selector": {
			mustOnlyHave, job, "spec: {manualSelector: true}", "spec: {manualSelector: true, selector: {matchLabels: {a: b}}}",
			[]string{"spec.selector"},
		},
		"scheduled Pod": {mustOnlyHave, pod, "spec: {containers: [{name: app}]}", scheduledPod, nil},
		"explicit service account": {
			mustOnlyHave, pod, "spec: {}", "spec: {serviceAccountName: admin}",
			[]string{"spec.serviceAccountName"},
		},
		"LimitRange defaults": {
			mustOnlyHave, pod, "spec: {containers: [{name: app}]}",
			"metadata: {annotations: {kubernetes.io/limit-ranger: set}}, " +
				"spec: {containers: [{name: app, resources: {limits: {cpu: '1'}}}]}", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			desired, live := parseObject(t, test.kind+test.desired), parseObject(t, test.kind+test.live)
			original := runtime.DeepCopyJSON(desired)
			kindSchema := GetBuiltinSchema(schema.FromAPIVersionAndKind(live["apiVersion"].(string), live["kind"].(string)))
			var actual []string
			for _, difference := range mustCompare(t, Compile(desired, test.mode, test.mode), live, kindSchema).Differences {
				actual = append(actual, difference.Path.String())
			}
			if diff := cmp.Diff(test.expectedDifferences, actual); diff != "" {
				t.Errorf("differences (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff(original, desired); diff != "" {
				t.Errorf("Compare modified the definition:\n%s", diff)
			}
		})
	}
}

func TestEmptyAssignedFieldDoesNotWidenMustNotHave(t *testing.T) {
	definition := Compile(withKind("Pod", parseObject(t, "spec: {nodeName: ''}")), mustHave, mustHave)
	if definition.Matches(withKind("Pod", parseObject(t, "spec: {nodeName: a}")), getSchema(t, "Pod")) {
		t.Error("an empty nodeName matches a scheduled Pod")
	}
}
