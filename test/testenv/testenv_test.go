package testenv_test

import (
	"context"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/policyagent/policy-agent/test/testenv"
)

// Many specs could not fail if RBAC, injected faults or restarts had no effect.
func TestPermissionsFaultsAndRestartsTakeEffect(t *testing.T) {
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("KUBECONFIG", "/nonexistent")
	g := NewWithT(t)
	c := testenv.StartCluster(t)
	ns := c.CreateNamespace("testenv")
	settings := c.ApplyIn(ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}\n---\n")
	user := c.AddUser("reader")
	proxy := c.StartProxy(user.Config)
	configMaps := kubernetes.NewForConfigOrDie(proxy.Config).CoreV1().ConfigMaps(ns)
	getConfigMap := func() error {
		_, err := configMaps.Get(context.Background(), "settings", metav1.GetOptions{})
		return err
	}

	g.Expect(getConfigMap()).To(MatchError(apierrors.IsForbidden, "forbidden"))
	revoke := user.GrantRules(ns, `[{apiGroups: [""], resources: [configmaps], verbs: [get, watch]}]`)
	g.Expect(getConfigMap()).To(Succeed())
	removeFault := proxy.InjectFault(testenv.MatchResource("configmaps", "get"), testenv.RespondWithStatus(http.StatusTooManyRequests))
	g.Expect(getConfigMap()).To(MatchError(apierrors.IsTooManyRequests, "too many requests"))
	removeFault()
	g.Expect(proxy.ListRequests(testenv.MatchAny)).
		To(HaveExactElements(HaveField("Status", 403), HaveField("Status", 200), HaveField("Status", 0)))

	watch, err := configMaps.Watch(context.Background(), metav1.ListOptions{ResourceVersion: "0"})
	g.Expect(err).NotTo(HaveOccurred())
	proxy.AbortRequests(testenv.MatchResource("configmaps", "watch"))
	g.Eventually(watch.ResultChan(), testenv.Timeout).Should(BeClosed())

	c.StopAPIServer()
	g.Expect(getConfigMap()).NotTo(Succeed())
	c.StartAPIServer()
	g.Expect(getConfigMap()).To(Succeed())
	g.Expect(c.Patch(settings, "data: {a: c}").Field("data.a").Str).To(Equal("c"))
	revoke()
	g.Expect(getConfigMap()).To(MatchError(apierrors.IsForbidden, "forbidden"))

	c.Delete(settings)
	g.Expect(c.Get(settings)).To(BeNil())
	c.RemoveNamespace(ns)
	g.Expect(c.Get(testenv.NewCoreRef("Namespace", "", ns))).To(BeNil())
}
