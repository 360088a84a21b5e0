package admission

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	celgo "cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
)

// The API server charges a call after it returns, and mostly by the size of its input, so its cost limit does not bound memory.
const (
	// maxCallBytes limits the data that one call traverses or returns.
	maxCallBytes = 8 << 20
	// maxSearchBytes limits the text of findAll, which can return one item per byte.
	maxSearchBytes        = 2 << 20
	maxRegexpInstructions = 100_000
	itemBytes             = 16
	// bytesPerCostUnit makes the cost limit of an expression also limit the sum of its results, to 16 MB.
	bytesPerCostUnit = 16
	// maxFloatBytes is the length of the longest formatted double.
	maxFloatBytes = 420
)

var (
	precisionPattern         = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%\.(\d+)`) })
	oversizedQuantityPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-+]?[\d.]*[eE][-+]?0*[1-9]\d{5,}$`) })
)

// addSizeLimits returns base with checks that cancel an evaluation before it allocates too much memory.
func addSizeLimits(base *environment.EnvSet) (*environment.EnvSet, error) {
	limiter := callLimiter{bindings: map[string]*functions.Overload{
		operators.Equals: {Binary: types.Equal},
		operators.NotEquals: {Binary: func(left, right ref.Val) ref.Val {
			return types.Bool(types.Equal(left, right) != types.True)
		}},
	}}
	for name, declaration := range base.StoredExpressionsEnv().Functions() {
		if getSizeEstimator(name) == nil || limiter.bindings[name] != nil {
			continue
		}
		bindings, err := declaration.Bindings()
		if err != nil {
			return nil, err
		}
		for _, binding := range bindings {
			limiter.bindings[binding.Operator] = binding
		}
	}
	return base.Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		EnvOptions:        []celgo.EnvOption{celgo.RegexProgramSizeLimit(maxRegexpInstructions)},
		ProgramOptions:    []celgo.ProgramOption{celgo.CustomDecoratorV2(limiter.decorateCall)},
	})
}

// callLimiter holds the implementations of the checked functions, by overload ID and by function name.
type callLimiter struct {
	bindings map[string]*functions.Overload
}

func (l callLimiter) decorateCall(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, isCall := node.(interpreter.InterpretableCall)
	if !isCall {
		return node, nil
	}
	name := call.Function()
	switch name {
	case operators.Add, "getQuery", "getEscapedPath", "lowerAscii", "upperAscii", "substring", "bytes", "cel.@mapInsert":
		return chargedCall{call}, nil
	}
	estimateSize, binding := getSizeEstimator(name), l.bindings[call.OverloadID()]
	if binding == nil {
		binding = l.bindings[name]
	}
	if estimateSize == nil || binding == nil {
		return node, nil
	}
	operands := call.Args()
	if name == "findAll" {
		// The optimizer replaces a call that has a constant pattern, and keeps only its operands.
		operands = append([]interpreter.InterpretableV2{searchText{operands[0]}}, operands[1:]...)
	}
	return chargedCall{interpreter.NewCall(call.ID(), name, call.OverloadID(), operands, func(args ...ref.Val) ref.Val {
		checkSize(name, estimateSize(args), maxCallBytes)
		switch {
		case binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
		case len(args) == 1 && binding.Unary != nil:
			return binding.Unary(args[0])
		case len(args) == 2 && binding.Binary != nil:
			return binding.Binary(args[0], args[1])
		case binding.Function != nil:
			return binding.Function(args...)
		}
		return types.NewErr("no such overload: %s", name)
	})}, nil
}

// chargedCall is a call that allocates. Its cost comes from resultCostEstimator.
type chargedCall struct{ interpreter.InterpretableCall }

func (c chargedCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	installCostEstimator(frame)
	reserveMemory(frame, 0)
	return c.InterpretableCall.Exec(frame)
}

// installCostEstimator sets the estimator of one evaluation. The server's compiler overrides the environment's estimator.
func installCostEstimator(frame *interpreter.ExecutionFrame) {
	if tracker := frame.CostTracker(); tracker != nil {
		tracker.Estimator = &resultCostEstimator{}
	}
}

// searchText is the first operand of findAll.
type searchText struct{ interpreter.InterpretableV2 }

func (s searchText) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	installCostEstimator(frame)
	value := s.InterpretableV2.Exec(frame)
	checkSize("findAll", len(getText(value)), maxSearchBytes)
	reserveMemory(frame, uint64(len(getText(value))))
	return value
}

// checkSize cancels the evaluation as the cost limit does. An error value could be ignored by || or exists.
func checkSize(function string, bytes, limit int) {
	if bytes > limit {
		panic(interpreter.EvalCancelledError{
			Cause:   interpreter.CostLimitExceeded,
			Message: fmt.Sprintf("actual cost limit exceeded: %s would process more than %d MiB", strings.Trim(function, "_@"), limit>>20),
		})
	}
}

// getSizeEstimator returns a function that estimates the bytes that a call processes, or nil if the server's cost bounds them.
func getSizeEstimator(function string) func(args []ref.Val) int {
	switch function {
	case "replace":
		return func(args []ref.Val) int {
			return len(getText(args[0])) + countMatches(args, 3)*(len(getText(args[2]))-len(getText(args[1])))
		}
	case "split":
		return func(args []ref.Val) int { return countMatches(args, 2) * itemBytes }
	case "join":
		return func(args []ref.Val) int {
			return measureValues(args[:1]) + countItems(args[0])*len(getText(args[len(args)-1]))
		}
	case "format":
		return estimateFormatSize
	case "quantity", "isQuantity":
		return func(args []ref.Val) int {
			if oversizedQuantityPattern().MatchString(getText(args[0])) {
				return maxCallBytes + 1 // Rounding and arithmetic expand the exponent into digits.
			}
			return 0
		}
	case operators.Equals, operators.NotEquals, operators.In:
		return func(args []ref.Val) int {
			_, isOptional := args[0].(*types.Optional)
			if _, isList := args[1].(traits.Lister); isList && function == operators.In {
				return measureValues(args[1:])
			}
			if isOptional || countItems(args[0]) > 0 && countItems(args[0]) == countItems(args[1]) {
				return measureValues(args[:1])
			}
			return 0
		}
	case "findAll", "flatten", "sort", "@sortByAssociatedKeys", "reverse", "slice", "distinct", "isSorted", "sum", "min", "max", "indexOf",
		"lastIndexOf", "includes", "sets.contains", "sets.equivalent", "sets.intersects", "optional.unwrap", "unwrapOpt", "strings.quote":
		return measureValues
	}
	return nil
}

func getText(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// countItems returns the size of a list or map, capped above every limit, and 0 for any other value.
func countItems(value ref.Val) int {
	if _, isContainer := value.(traits.Iterable); isContainer {
		if sizer, hasSize := value.(traits.Sizer); hasSize {
			size, _ := sizer.Size().(types.Int)
			return int(min(size, maxCallBytes))
		}
	}
	return 0
}

// countMatches counts args[1] in args[0], up to the optional limit in args[limitIndex].
func countMatches(args []ref.Val, limitIndex int) int {
	count := strings.Count(getText(args[0]), getText(args[1]))
	if len(args) > limitIndex {
		if limit, isInt := args[limitIndex].(types.Int); isInt && limit >= 0 {
			return int(min(types.Int(count), limit))
		}
	}
	return count
}

func estimateFormatSize(args []ref.Val) int {
	format := getText(args[0])
	bytes := measureValues(args) + strings.Count(format, "%")*maxFloatBytes
	if bytes > maxCallBytes {
		return bytes
	}
	for _, match := range precisionPattern().FindAllStringSubmatch(format, -1) {
		precision, _ := strconv.Atoi(match[1]) // On overflow, Atoi returns the largest int.
		bytes += min(precision, maxCallBytes+1)
	}
	return bytes
}

// measureValues returns the size of values, counting a shared element once per reference. It stops above maxCallBytes.
func measureValues(values []ref.Val) (bytes int) {
	for _, value := range values {
		bytes = addValueSize(bytes, value)
	}
	return bytes
}

func addValueSize(bytes int, value ref.Val) int {
	bytes += itemBytes
	switch value := value.(type) {
	case types.String:
		bytes += len(value)
	case types.Bytes:
		bytes += len(value)
	case *types.Optional:
		if value.HasValue() {
			bytes = addValueSize(bytes, value.GetValue())
		}
	case traits.Lister:
		for items := value.Iterator(); bytes <= maxCallBytes && items.HasNext() == types.True; {
			bytes = addValueSize(bytes, items.Next())
		}
	case traits.Mapper:
		for keys := value.Iterator(); bytes <= maxCallBytes && keys.HasNext() == types.True; {
			key := keys.Next()
			bytes = addValueSize(addValueSize(bytes, key), value.Get(key))
		}
	}
	return bytes
}

// resultCostEstimator raises the server's cost of a call whose result is large in proportion to that cost.
type resultCostEstimator struct{ library.CostEstimator }

// CallCost implements interpreter.ActualCostEstimator.
func (e *resultCostEstimator) CallCost(function, overloadID string, args []ref.Val, result ref.Val) *uint64 {
	const maxUnchargedBytes = 128
	serverCost, bytes := e.CostEstimator.CallCost(function, overloadID, args, result), 0
	switch function {
	case "replace", "split", "findAll", "format", "strings.quote":
		bytes = len(getText(result)) + countItems(result)*itemBytes
	case "getQuery", "getEscapedPath":
		bytes = addValueSize(0, result)
	case operators.Add:
		// Concatenation shares its operands, so it can double a list at no cost. A macro's accumulator grows by one item.
		if _, isAccumulator := result.(traits.MutableLister); !isAccumulator {
			bytes = countItems(result)
		}
		if overloadID == "" && bytes == 0 { // The operands are dynamically typed, so the cost of strings may not apply.
			if _, isContainer := result.(traits.Iterable); !isContainer {
				bytes = addValueSize(0, result)
			}
		}
	}
	if bytes <= maxUnchargedBytes || serverCost != nil && *serverCost >= uint64(bytes/bytesPerCostUnit) {
		return serverCost
	}
	return new(uint64(bytes / bytesPerCostUnit))
}
