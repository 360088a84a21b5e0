package evaluation

import (
	"context"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/policyagent/policy-agent/controllers/configurationpolicy"
	"github.com/policyagent/policy-agent/pkg/compliance"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/enforcement/gatewatch"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/reconciler/workerpool"
	"github.com/policyagent/policy-agent/pkg/template/hubtemplates"
	"github.com/policyagent/policy-agent/pkg/template/render"
	"github.com/policyagent/policy-agent/test/testenv"
)

// panickingSource wraps the real store. Reading an object named "panicking" panics while panicEnabled is set.
type panickingSource struct {
	*objects.Store
	panicEnabled *atomic.Bool
}

type panickingView struct {
	objects.View
	panicEnabled *atomic.Bool
}

func (s panickingSource) View(onChange func(objects.Change)) objects.View {
	return panickingView{s.Store.View(onChange), s.panicEnabled}
}

func (v panickingView) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	if key.Name == "panicking" && v.panicEnabled.Load() {
		panic("hunter2")
	}
	return v.View.Get(ctx, resource, key)
}

var _ = It("reports a panic as a violation of that policy, without affecting other policies", func() {
	namespace, source := cluster.CreateNamespace("panic"), panickingSource{store, new(atomic.Bool)}
	source.panicEnabled.Store(true)
	mgr, err := manager.New(cluster.Config, manager.Options{Logger: GinkgoLogr, Metrics: metricsserver.Options{BindAddress: "0"}})
	Expect(err).NotTo(HaveOccurred())
	publisher := compliance.NewPublisher(store, nil, 1)
	Expect(mgr.Add(publisher)).To(Succeed())
	gates := gatewatch.New(store, clock.RealClock{}, nil, GinkgoLogr)
	Expect(mgr.Add(gates)).To(Succeed())
	Expect((&configurationpolicy.Reconciler{
		Store: store, Namespaces: []string{namespace}, Hub: &hubtemplates.Resolver{}, Publisher: publisher, Pool: workerpool.NewPool(1, 4),
		Gates:       gates,
		Evaluation:  &evaluate.Cluster{Objects: source, Keys: store, Server: store, Engine: render.NewEngine(nil)},
		Remediation: &remediate.Cluster{Objects: store, Records: store},
	}).Setup(mgr)).To(Succeed())
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	go func() { _ = mgr.Start(ctx) }()

	// With every namespace selected, the panic occurs on a worker goroutine.
	createPolicy := func(name string) testenv.Ref {
		return cluster.ApplyIn(namespace, `{apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy,
  metadata: {name: `+name+`},
  spec: {remediationAction: inform, namespaceSelector: {include: ['*']},
    object-templates: [{complianceType: mustnothave, objectDefinition: {apiVersion: v1, kind: Secret, metadata: {name: `+name+`}}}]}}`)
	}
	panickingPolicy := createPolicy("panicking")
	status := cluster.WaitForField(panickingPolicy, "status.compliant", "NonCompliant").Field("status").Raw
	Expect(status).To(And(ContainSubstring("panic of type string"), Not(ContainSubstring("hunter2"))))
	cluster.WaitForField(createPolicy("unaffected"), "status.compliant", "Compliant")

	source.panicEnabled.Store(false)
	cluster.WaitForField(panickingPolicy, "status.compliant", "Compliant")
})
