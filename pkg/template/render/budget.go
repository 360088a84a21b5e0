package render

import (
	"context"
	"reflect"
	"time"

	"k8s.io/utils/clock"
)

// Limits of one rendering. The step and size limits are machine-independent and are
// normally reached first. maxTime covers work whose step cost is underestimated.
const (
	maxSteps       = 50_000_000
	maxTime        = 20 * time.Second
	maxOutputBytes = 16 << 20
	maxNodes       = 1_000_000
	maxValueBytes  = 16 << 20
	maxMemoryBytes = 128 << 20
	maxValueDepth  = 1000
	maxCallDepth   = 2000
	maxNesting     = 1000
	maxActions     = 50_000
)

// Costs. One step corresponds to some tens of nanoseconds.
const (
	nodeSteps   = 2
	callSteps   = 15
	lookupSteps = 500
	copyRate    = 128 // bytes copied or compared in a step
	scanRate    = 4   // bytes transformed in a step
	slotBytes   = 16  // bytes in one list item

	clockInterval = 10_000 // steps
)

// LimitError means that a template exceeds one of the engine's limits.
type LimitError struct{ detail string }

func (e *LimitError) Error() string { return "the template exceeds a limit: it " + e.detail }

func newOutputSizeError() error {
	return newLimitError("gives more than %d MiB of output", maxOutputBytes>>20)
}
func newNodeCountError() error {
	return newLimitError("gives more than %d YAML or JSON nodes", maxNodes)
}
func newValueSizeError() error {
	return newLimitError("makes a value of more than %d MiB", maxValueBytes>>20)
}
func newValueDepthError() error {
	return newLimitError("makes a value that contains itself or is nested more than %d deep", maxValueDepth)
}

// budget tracks the resource usage of one rendering. When a limit is exceeded, its methods
// store the cause in abortErr and panic, which unwinds template execution from any depth.
type budget struct {
	ctx      context.Context
	clock    clock.PassiveClock
	deadline time.Time
	abortErr error

	steps, nextClockCheck int
	depth, outputBytes    int

	allocatedBytes, nextHeapCheck int64
	// heapBase is the size of the live heap that is not attributed to the rendering.
	heapBase int64
	// holdsLock means that the rendering holds largeRenderingLock.
	holdsLock bool
}

func newBudget(ctx context.Context, timeSource clock.PassiveClock) budget {
	return budget{ctx: ctx, clock: timeSource, deadline: timeSource.Now().Add(maxTime), nextHeapCheck: heapCheckBytes}
}

func (b *budget) abort(cause error) {
	b.abortErr = cause
	panic(cause)
}

func (b *budget) consumeSteps(steps int) {
	b.steps += min(steps, maxSteps+1)
	if b.steps > maxSteps {
		b.abort(newLimitError("takes more than %d steps", maxSteps))
	}
	if b.steps < b.nextClockCheck {
		return
	}
	b.nextClockCheck = b.steps + clockInterval
	if err := b.ctx.Err(); err != nil {
		b.abort(err)
	}
	if b.clock.Now().After(b.deadline) {
		b.abort(newLimitError("runs for more than %s", maxTime))
	}
}

// extendDeadline adds the time since waitStart to b.deadline, so waiting for the API or for memory does not count toward maxTime.
func (b *budget) extendDeadline(waitStart time.Time) {
	b.deadline = b.deadline.Add(b.clock.Since(waitStart))
}

func (b *budget) chargeOutput(bytes int) {
	b.outputBytes += bytes
	if b.outputBytes > maxOutputBytes {
		b.abort(newOutputSizeError())
	}
	b.chargeAllocation(bytes)
}

// checkValueSize aborts the rendering if bytes exceeds maxValueBytes. It is called before the value is allocated.
func (b *budget) checkValueSize(bytes int) {
	if bytes > maxValueBytes {
		b.abort(newValueSizeError())
	}
	b.reserveMemory(bytes)
}

// chargeValue charges steps and memory for a new value of size bytes, processed at rate bytes per step.
func (b *budget) chargeValue(bytes, rate int) {
	b.checkValueSize(bytes)
	b.consumeSteps(bytes / rate)
	b.chargeAllocation(bytes)
}

// valueSize is the serialized size of a value. Shared elements count once per reference.
type valueSize struct {
	nodes, bytes int
	// measureEscaping, if set, returns the bytes that encoding adds to a string at a depth.
	measureEscaping func(text string, depth int) int
}

func (s *valueSize) addText(text string, depth int) {
	s.bytes += len(text)
	if s.measureEscaping != nil {
		s.bytes += s.measureEscaping(text, depth)
	}
}

// measureValue returns the size of value and charges for the traversal. It aborts if value is too large or too deep.
func (b *budget) measureValue(value any) valueSize {
	var s valueSize
	if err := s.addValue(value, 0, maxValueBytes); err != nil {
		b.abort(err)
	}
	b.consumeSteps(s.nodes / 2)
	return s
}

func (s *valueSize) addValue(value any, depth, limit int) error {
	if depth > maxValueDepth {
		return newValueDepthError()
	}
	s.nodes++
	s.bytes += 2 * depth // Indentation, or at least a separator.
	var err error
	switch value := value.(type) {
	case nil, bool, int, int64, float64, time.Time:
		s.bytes += 4
	case string:
		s.addText(value, depth)
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			err = s.addValue(value[i], depth+1, limit)
		}
	case map[string]any:
		for key, item := range value {
			s.addText(key, depth)
			err = s.addValue(item, depth+1, limit)
			if err != nil {
				break
			}
		}
	default:
		err = s.addElements(reflect.ValueOf(value), depth+1, limit)
	}
	if err == nil && s.bytes > limit {
		return newValueSizeError()
	}
	return err
}

func (s *valueSize) addElements(value reflect.Value, depth, limit int) (err error) {
	addElement := func(element reflect.Value) {
		if element.CanInterface() {
			err = s.addValue(element.Interface(), depth, limit)
		} else {
			s.bytes += computeShallowSize(element)
		}
	}
	value = reflect.Indirect(value)
	switch value.Kind() {
	case reflect.Slice:
		for i := 0; i < value.Len() && err == nil; i++ {
			addElement(value.Index(i))
		}
	case reflect.Map:
		for entries := value.MapRange(); err == nil && entries.Next(); {
			if addElement(entries.Key()); err == nil {
				addElement(entries.Value())
			}
		}
	case reflect.Struct:
		for i := 0; i < value.NumField() && err == nil; i++ {
			addElement(value.Field(i))
		}
	}
	return err
}

// computeShallowSize returns the memory size of value, excluding its elements.
func computeShallowSize(value reflect.Value) int {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	switch value.Kind() {
	case reflect.String:
		return value.Len()
	case reflect.Slice:
		return value.Len() * int(value.Type().Elem().Size())
	case reflect.Map:
		return emptyMapBytes + value.Len()*3*slotBytes
	}
	return 0
}

// multiplySaturating returns a*b, capped at 1<<29, which exceeds every limit. A negative factor counts as 0.
func multiplySaturating(a, b int) int {
	return int(min(float64(max(a, 0))*float64(max(b, 0)), 1<<29))
}

// copyValue copies the containers that a template can write into.
func copyValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return copyMap(value)
	case map[any]any:
		return copyMap(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = copyValue(item)
		}
		return list
	}
	return value
}

func copyMap[K comparable](object map[K]any) map[K]any {
	copied := make(map[K]any, len(object))
	for key, item := range object {
		copied[key] = copyValue(item)
	}
	return copied
}
