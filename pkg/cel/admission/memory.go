package admission

import (
	"context"
	"fmt"

	celcost "cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/lazy"
)

// These limits use the cost as a measure of memory: see bytesPerCostUnit.
const (
	// smallEvaluationCost is the cost that an evaluation may reach without one of largeEvaluationSlots.
	smallEvaluationCost = 100_000
	// maxVariablesCost limits the sum of a policy's variables, whose values are all retained. The API server checks its
	// budget only after an expression has evaluated every variable that it reads.
	maxVariablesCost = 3_000_000
)

// largeEvaluationSlots bounds the memory of the process. Small evaluations never wait, so an expensive rule cannot delay them.
var largeEvaluationSlots = make(chan struct{}, 2)

// LimitMemory returns evaluator, which must be compiled in Environment and without variables, with the process-wide memory limit.
func LimitMemory(evaluator cel.ConditionEvaluator) cel.ConditionEvaluator {
	return limitedEvaluator{evaluator, func(ctx context.Context) cel.CompositionContext { return noVariables{ctx} }}
}

// limitedEvaluator creates a usageContext for each evaluation.
type limitedEvaluator struct {
	cel.ConditionEvaluator
	createContext func(context.Context) cel.CompositionContext
}

func (e limitedEvaluator) ForInput(ctx context.Context, attributes *admission.VersionedAttributes, request *admissionv1.AdmissionRequest,
	bindings cel.OptionalVariableBindings, namespace *corev1.Namespace, budget int64,
) ([]cel.EvaluationResult, int64, error) {
	usage := &usageContext{CompositionContext: e.createContext(ctx)}
	defer usage.releaseSlot()
	return e.ConditionEvaluator.ForInput(usage, attributes, request, bindings, namespace, budget)
}

type noVariables struct{ context.Context }

func (noVariables) Variables(any) ref.Val  { return nil }
func (noVariables) GetAndResetCost() int64 { return 0 }

// usageContext tracks the memory of one evaluation, which runs on one goroutine.
type usageContext struct {
	cel.CompositionContext
	holdsSlot bool
	// variableTrackers has the tracker of each variable that has started. otherCost is their sum, except for lastTracker.
	variableTrackers sets.Set[*celcost.Tracker]
	lastTracker      *celcost.Tracker
	otherCost        uint64
}

// variablesValue is the value of the identifier "variables". A call can access its usageContext only through it.
type variablesValue struct {
	*lazy.MapValue
	usage *usageContext
	// isInVariable means that the expression that resolved the identifier is itself a variable.
	isInVariable bool
}

// variableActivation is the input of a variable's expression.
type variableActivation struct {
	interpreter.Activation
	variables variablesValue
}

func (a *variableActivation) ResolveName(name string) (any, bool) {
	if name == cel.VariableVarName {
		return &a.variables, true
	}
	return a.Activation.ResolveName(name)
}

func (u *usageContext) Variables(activation any) ref.Val {
	inner := &variableActivation{Activation: activation.(interpreter.Activation)}
	values, _ := u.CompositionContext.Variables(inner).(*lazy.MapValue)
	inner.variables = variablesValue{values, u, true}
	return &variablesValue{values, u, false}
}

// reserveMemory is called before a call that allocates. It cancels a variable that exceeds maxVariablesCost, and blocks while
// too many evaluations are large. callCost is the part of the call's cost that is known in advance.
func reserveMemory(frame *interpreter.ExecutionFrame, callCost uint64) {
	value, _ := frame.ResolveName(cel.VariableVarName)
	variables, isLimited := value.(*variablesValue)
	tracker := frame.CostTracker()
	if !isLimited || tracker == nil {
		return
	}
	usage, cost := variables.usage, tracker.ActualCost()
	if variables.isInVariable {
		cost += usage.sumOtherVariables(tracker)
		if cost > maxVariablesCost {
			panic(interpreter.EvalCancelledError{
				Cause:   interpreter.CostLimitExceeded,
				Message: fmt.Sprintf("actual cost limit exceeded: the variables cost more than %d in total", maxVariablesCost),
			})
		}
	}
	if !usage.holdsSlot && cost+callCost > smallEvaluationCost {
		largeEvaluationSlots <- struct{}{}
		usage.holdsSlot = true
	}
}

// sumOtherVariables registers tracker, and returns the cost of all other variables, including those that wait for this one.
func (u *usageContext) sumOtherVariables(tracker *celcost.Tracker) uint64 {
	if tracker == u.lastTracker {
		return u.otherCost
	}
	if u.variableTrackers == nil {
		u.variableTrackers = sets.New[*celcost.Tracker]()
	}
	u.variableTrackers.Insert(tracker)
	u.lastTracker, u.otherCost = tracker, 0
	for other := range u.variableTrackers {
		if other != tracker {
			u.otherCost += other.ActualCost()
		}
	}
	return u.otherCost
}

func (u *usageContext) releaseSlot() {
	if u.holdsSlot {
		<-largeEvaluationSlots
	}
}
