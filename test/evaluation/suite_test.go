package evaluation

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
	"github.com/policyagent/policy-agent/test/testenv/suite"
)

var (
	cluster *testenv.Cluster
	store   *objects.Store
)

func TestEvaluation(t *testing.T) {
	suite.Run(t, "Evaluation")
}

var _ = BeforeSuite(func() {
	cluster = testenv.StartCluster(GinkgoT(), testenv.GetAgentCRDDir())
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	var err error
	store, err = objects.NewStore(ctx, cluster.Config)
	Expect(err).NotTo(HaveOccurred())
})
