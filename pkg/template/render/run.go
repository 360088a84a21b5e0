package render

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
	"github.com/policyagent/policy-agent/pkg/template/taint"
)

// maxPooledOutputBytes is the capacity above which an output buffer is not reused.
const maxPooledOutputBytes = 64 << 10

// input holds the parameters of one rendering.
type input struct {
	context any
	reader  objects.Reader
	// taints is nil on the hub.
	taints *taint.Registry
	// secrets are the secret values in context. publicNames are the names in context that are never redacted.
	secrets     *redact.Set
	publicNames []string

	defaultNamespace string
	encryption       *Encryption
}

// run is a program's trees with functions bound to one rendering at a time.
type run struct {
	program  *program
	template *template.Template
	output   bytes.Buffer
	rendering
}

// rendering is the state that releaseRun resets between uses of a run.
type rendering struct {
	input
	budget
	placeholderValues []string
	skipped           bool
	lookups           map[query]queryResult
	// cachedLookupBytes is the estimated memory size of lookups.
	cachedLookupBytes int
	// readScopes holds the queries that have run, without their selectors.
	readScopes map[query]bool

	sensitive   bool
	readSecrets []*redact.Set
	// printed holds the output of the actions that ran after sensitive was set.
	printed []string
	// activeCall is the function call in progress or, after an error, the call that failed.
	activeCall call
}

type call struct {
	name string
	args []reflect.Value
}

func (p *program) acquireRun(ctx context.Context, in input) *run {
	r, ok := p.runPool.Get().(*run)
	if !ok {
		r = p.newRun()
	}
	r.rendering = rendering{input: in, budget: newBudget(ctx, p.engine.clock), placeholderValues: slices.Clip(p.placeholderValues)}
	return r
}

func (p *program) newRun() *run {
	r := &run{program: p, template: template.New(p.name)}
	functions := template.FuncMap{
		stepHook:   r.chargeSteps,
		depthHook:  r.addCallDepth,
		printHook:  r.formatValue,
		methodHook: r.chargeMethodResult,
	}
	for name := range p.calls {
		if function := r.bindFunction(name); function != nil {
			functions[name] = function
		}
	}
	r.template.Funcs(functions)
	for name, tree := range p.trees {
		_, _ = r.template.AddParseTree(name, tree) // AddParseTree never returns an error.
	}
	return r
}

func (r *run) releaseRun() {
	r.releaseMemory()
	r.rendering = rendering{}
	r.output.Reset()
	if r.output.Cap() > maxPooledOutputBytes {
		r.output = bytes.Buffer{}
	}
	r.program.runPool.Put(r)
}

func (r *run) execute() (err error) {
	defer func() {
		// text/template propagates runtime panics, such as those from reflection.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("template: %s: %v", r.program.name, cause)
		}
		if r.abortErr != nil {
			err = r.abortErr
		}
	}()
	err = r.template.Execute(r, r.context)
	if err != nil && strings.Contains(err.Error(), methodHook) {
		err = &statusError{strings.ReplaceAll(err.Error(), " | "+methodHook, ""), err}
	}
	return err
}

// Write implements io.Writer for the template's output.
func (r *run) Write(text []byte) (int, error) {
	r.chargeOutput(len(text))
	return r.output.Write(text)
}

func (r *run) recordSecrets(secrets *redact.Set) {
	if secrets.IsSensitive() {
		r.sensitive, r.readSecrets = true, append(r.readSecrets, secrets)
	}
}

func (r *run) chargeSteps(steps int) string {
	r.consumeSteps(steps)
	return ""
}

func (r *run) addCallDepth(levels int) string {
	r.depth += levels
	if r.depth > maxCallDepth {
		r.abort(newLimitError("calls templates more than %d levels deep", maxCallDepth))
	}
	return ""
}

func (r *run) chargeMethodResult(result reflect.Value) reflect.Value {
	r.consumeSteps(callSteps)
	r.chargeValue(computeShallowSize(result), scanRate)
	return result
}

// formatValue returns the text, or its placeholder, to write for the value of the action at siteIndex.
func (r *run) formatValue(siteIndex int, value any) string {
	text, isText := value.(string)
	if value == nil {
		text = "<no value>"
	} else if !isText {
		r.measureValue(value)
		text = fmt.Sprint(toDecimal(value))
	}
	if r.sensitive && text != "" && (len(r.printed) == 0 || r.printed[len(r.printed)-1] != text) {
		r.printed = append(r.printed, text)
	}
	if !r.program.printSites[siteIndex].needsPlaceholder(text) {
		return text
	}
	r.chargeOutput(len(text))
	r.placeholderValues = append(r.placeholderValues, text)
	return formatPlaceholder(len(r.placeholderValues) - 1)
}
