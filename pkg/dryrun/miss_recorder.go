package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const maxRecordedMisses = 5

// missRecorder records reads that found nothing. A lookup of an absent object does not fail:
// the expression that uses its result does, with an error that does not name the missing input.
type missRecorder struct {
	mu    sync.Mutex
	reads []missedRead
	// secretWasRead is true if a Secret was read, from which a later name may be derived.
	secretWasRead bool
	// firstErr is the error of the first failed read.
	firstErr error
}

type missedRead struct {
	kind, location string
	key            objects.Key
}

// wrapSource returns a source that records its misses in m. location describes source in error messages.
func (m *missRecorder) wrapSource(source objects.Source, location string) objects.Source {
	return recordingSource{source, m, location}
}

func (m *missRecorder) recordRead(resource objects.Resource, key objects.Key, location string, found bool, err error) {
	if found && resource.Kind != objects.Secrets.Kind {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.secretWasRead, m.firstErr = m.secretWasRead || found, cmp.Or(m.firstErr, err)
	if read := (missedRead{resource.Kind, location, key}); !found && err == nil && len(m.reads) < maxRecordedMisses &&
		!slices.Contains(m.reads, read) {
		m.reads = append(m.reads, read)
	}
}

// hasLookupMiss reports whether a lookup call in p may have found nothing.
func (m *missRecorder) hasLookupMiss(p Policy) bool {
	return len(m.reads) > 0 && strings.Contains(p.Object.Field("spec").Raw, "lookup ")
}

// annotateError appends the recorded misses to err, if p calls lookup.
func (m *missRecorder) annotateError(err error, p Policy) error {
	if !m.hasLookupMiss(p) {
		return err
	}
	names := make([]string, len(m.reads))
	for i, read := range m.reads {
		if read.key.Name == "" || m.secretWasRead || p.Object.Annotation(v1.EncryptionIVAnnotation) != "" {
			names[i] = read.kind + " " + read.location
		} else {
			names[i] = fmt.Sprintf("%s %s %s", read.kind, read.key, read.location)
		}
	}
	return fmt.Errorf("%w (a lookup found no %s)", err, strings.Join(names, ", no "))
}

type recordingSource struct {
	objects.Source
	misses   *missRecorder
	location string
}

func (s recordingSource) View(onChange func(objects.Change)) objects.View {
	return recordingView{s.Source.View(onChange), s.misses, s.location}
}

type recordingView struct {
	objects.View
	misses   *missRecorder
	location string
}

func (v recordingView) Get(ctx context.Context, resource objects.Resource, key objects.Key) (*objects.Object, error) {
	o, err := v.View.Get(ctx, resource, key)
	v.misses.recordRead(resource, key, v.location, o != nil, err)
	return o, err
}

func (v recordingView) List(
	ctx context.Context, resource objects.Resource, namespace string, selector labels.Selector,
) ([]*objects.Object, error) {
	list, err := v.View.List(ctx, resource, namespace, selector)
	v.misses.recordRead(resource, objects.Key{}, v.location, len(list) > 0, err)
	return list, err
}
