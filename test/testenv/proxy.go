package testenv

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
)

// Proxy is a reverse proxy between the agent and a cluster. It records each request and can inject faults.
type Proxy struct {
	// Config and Kubeconfig connect to the proxy.
	Config     *rest.Config
	Kubeconfig string

	reverseProxy http.Handler
	mu           sync.Mutex
	requests     []*Request
	faults       []*injectedFault
}

// Request is a request that the proxy received.
type Request struct {
	// RequestInfo has the Kubernetes verb, APIGroup, Resource, Subresource, Namespace and Name, and the Path.
	request.RequestInfo
	Query      url.Values
	Body       []byte
	ReceivedAt time.Time
	// Status is the API server's response code. It is 0 before the response, and if a Fault responded instead.
	Status int
	// Open is true until the response ends, as for a running watch.
	Open bool

	cancel context.CancelFunc
}

// IsWrite reports whether the request has a mutating verb and is not a dry run.
func (r Request) IsWrite() bool {
	// A delete request has its dryRun option in the body.
	isDryRun := r.Query.Has("dryRun") || r.Verb == "delete" && gjson.GetBytes(r.Body, "dryRun.0").Exists()
	return !isDryRun && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// RequestMatcher selects requests. It runs under the proxy's lock, so it may keep a counter but must not call the proxy.
type RequestMatcher func(Request) bool

// MatchAny matches every request.
func MatchAny(Request) bool { return true }

// MatchResource matches requests for resource, such as "configmaps" or "configurationpolicies/status",
// with one of verbs, or with any verb if verbs is empty.
func MatchResource(resource string, verbs ...string) RequestMatcher {
	return func(r Request) bool {
		name := r.Resource
		if r.Subresource != "" {
			name += "/" + r.Subresource
		}
		return name == resource && (len(verbs) == 0 || slices.Contains(verbs, r.Verb))
	}
}

type injectedFault struct {
	match RequestMatcher
	fault Fault
}

type recordKey struct{}

// StartProxy starts a proxy that connects to the cluster with the credentials in upstream: c.Config, or a User's.
func (c *Cluster) StartProxy(upstream *rest.Config) *Proxy {
	c.t.Helper()
	target, err := url.Parse(c.Config.Host)
	requireNoError(c.t, err, "parsing the API server's address")
	transport, err := rest.TransportFor(upstream)
	requireNoError(c.t, err, "creating the proxy's transport")
	discardLogger := log.New(io.Discard, "", 0)
	r := &Proxy{}
	r.reverseProxy = &httputil.ReverseProxy{
		Rewrite:       func(p *httputil.ProxyRequest) { p.SetURL(target) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      discardLogger,
		// If the API server is down, the client must receive a connection error instead of a 502 response.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ModifyResponse: func(response *http.Response) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			response.Request.Context().Value(recordKey{}).(*Request).Status = response.StatusCode
			return nil
		},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(r.handleRequest))
	server.EnableHTTP2, server.Config.ErrorLog = true, discardLogger
	server.StartTLS()
	c.t.Cleanup(func() {
		_ = server.Config.Close() // Ends open watches, which Close would wait for.
		server.Close()
	})
	caPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.Config = &rest.Config{Host: server.URL, CAData: caPEM, QPS: -1}
	r.Kubeconfig = c.WriteKubeconfig(r.Config)
	return r
}

func (p *Proxy) handleRequest(w http.ResponseWriter, req *http.Request) {
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, _ := parser.NewRequestInfo(req) // The API server rejects a malformed path.
	body, err := io.ReadAll(req.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	record := &Request{RequestInfo: *info, Query: req.URL.Query(), Body: body, ReceivedAt: time.Now(), Open: true}
	ctx, cancel := context.WithCancel(context.WithValue(req.Context(), recordKey{}, record))
	defer cancel()
	record.cancel = cancel
	req = req.WithContext(ctx)
	req.Body = io.NopCloser(bytes.NewReader(body))

	fault := p.recordRequest(record)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		record.Open = false
	}()
	if fault == nil {
		p.reverseProxy.ServeHTTP(w, req)
		return
	}
	fault(w, req, p.reverseProxy)
}

// recordRequest stores record and returns the first fault that matches it, or nil.
func (p *Proxy) recordRequest(record *Request) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, record)
	for _, injected := range p.faults {
		if injected.match(*record) {
			return injected.fault
		}
	}
	return nil
}

// ListRequests returns the recorded requests that match, oldest first.
func (p *Proxy) ListRequests(match RequestMatcher) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	var found []Request
	for _, record := range p.requests {
		if match(*record) {
			found = append(found, *record)
		}
	}
	return found
}

// ClearRequests deletes the records of completed requests.
func (p *Proxy) ClearRequests() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = slices.DeleteFunc(p.requests, func(record *Request) bool { return !record.Open })
}

// AbortRequests cancels the open requests that match, such as watches.
func (p *Proxy) AbortRequests(match RequestMatcher) {
	for _, record := range p.ListRequests(match) {
		record.cancel()
	}
}

// InjectFault passes the requests that match to fault, until removeFault is called.
func (p *Proxy) InjectFault(match RequestMatcher, fault Fault) (removeFault func()) {
	injected := &injectedFault{match, fault}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, injected)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(other *injectedFault) bool { return other == injected })
	}
}
