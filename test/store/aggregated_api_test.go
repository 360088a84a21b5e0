package store_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/test/testenv"
)

// projectServer imitates OpenShift's Projects: a list has no resourceVersion, and a watch delivers only later changes.
type projectServer struct {
	mu      sync.Mutex
	items   []json.RawMessage
	watches map[chan json.RawMessage]bool
	// afterList, if set, is called once: after a list's content is determined, and before it is sent.
	afterList func()
}

func (s *projectServer) createProject(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item := fmt.Appendf(nil, `{"metadata":{"name":%q,"uid":%[1]q,"resourceVersion":"%d"}}`, name, len(s.items)+1)
	s.items = append(s.items, item)
	for events := range s.watches {
		events <- item
	}
}

func (s *projectServer) handleRequest(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	w.Header().Set("Content-Type", "application/json")
	s.mu.Lock()
	if !r.URL.Query().Has("watch") {
		items, afterList := s.items, s.afterList
		s.afterList = nil
		s.mu.Unlock()
		if afterList != nil {
			afterList()
		}
		_ = json.NewEncoder(w).Encode(map[string][]json.RawMessage{"items": items})
		return
	}
	events := make(chan json.RawMessage, 10)
	s.watches[events] = true
	s.mu.Unlock()
	for http.NewResponseController(w).Flush() == nil {
		select {
		case item := <-events:
			_, _ = fmt.Fprintf(w, `{"type":"ADDED","object":%s}`+"\n", item)
		case <-r.Context().Done():
			return
		}
	}
}

var _ = Describe("An aggregated API", func() {
	DescribeTable("whose watch does not replay loses no object", func(group string, expectedStreamingCount int) {
		f := newFixture()
		projects := objects.NewResource(group+"/v1", "Project", "projects", false)
		server := &projectServer{watches: map[chan json.RawMessage]bool{}}
		server.createProject("a")
		server.afterList = func() { server.createProject("b") }
		f.proxy.InjectFault(testenv.MatchResource("projects"), server.handleRequest)
		v := f.newRecordingView()
		listNames := func() ([]string, error) { return getNames(v.List(ctx, projects, "", nil)) }
		Eventually(listNames).Should(Equal([]string{"a", "b"}))
		Expect(f.proxy.ListRequests(func(r testenv.Request) bool { return r.Query.Has("sendInitialEvents") })).
			To(HaveLen(expectedStreamingCount))

		By("creating an object that no watch delivers")
		server.mu.Lock()
		clear(server.watches)
		server.mu.Unlock()
		server.createProject("c")
		f.proxy.AbortRequests(isWatch)
		Eventually(v.getChanges).Should(ContainElement("c"))
		Expect(listNames()).To(Equal([]string{"a", "b", "c"}))
	},
		Entry("in OpenShift's group, without waiting for a bookmark", "project.openshift.io", 0),
		Entry("in any other group", "example.com", 1),
	)

	It("reports an object as absent if its parent is not found", func() {
		f := newFixture()
		tags := objects.NewResource("image.openshift.io/v1", "ImageStreamTag", "imagestreamtags", true)
		tags.Watchable = false
		isTagRequest := testenv.MatchResource("imagestreamtags")
		removeFault := f.proxy.InjectFault(isTagRequest, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			status := apierrors.NewNotFound(schema.GroupResource{Group: tags.Group, Resource: "imagestreams"}, "app").Status()
			status.APIVersion, status.Kind = "v1", "Status"
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusNotFound)
			_ = json.NewEncoder(w).Encode(status)
		})
		Expect(f.newRecordingView().Get(ctx, tags, f.newKey("app:latest"))).To(BeNil())
		Expect(f.Fetch(ctx, tags, f.newKey("app:latest"))).To(BeNil())

		By("returning an error if the resource path is not found")
		removeFault()
		Expect(f.Fetch(ctx, tags, f.newKey("app:latest"))).Error().To(HaveOccurred())
	})
})
