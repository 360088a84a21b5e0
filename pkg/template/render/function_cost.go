package render

import "reflect"

// functionCost describes how calls to a template function are charged.
type functionCost struct {
	// opaque means that the function does not traverse its container arguments.
	opaque bool
	// returnsArgument means that the result is part of an argument, or is charged elsewhere.
	returnsArgument bool
	// rate is the number of argument and result bytes processed in one step.
	rate int
	// checkCost runs before a call whose cost can exceed the size of its arguments, and aborts if it would exceed a limit.
	checkCost func(r *run, args arguments, total valueSize)
}

func getFunctionCost(name string) functionCost {
	cost := functionCost{rate: scanRate, checkCost: getCostCheck(name)}
	switch name {
	case "get", "set", "unset", "hasKey", "dig", "first", "last", "default", "empty", "coalesce", "all", "any",
		"ternary", "typeOf", "typeIs", "typeIsLike", "kindOf", "kindIs", "slice", "merge", "mergeOverwrite":
		cost.opaque, cost.returnsArgument, cost.rate = true, true, copyRate
	case "lookup", "getNodesWithExactRoles":
		cost.returnsArgument, cost.rate = true, copyRate
	case "list", "tuple", "dict", "append", "push", "prepend", "concat", "rest", "initial", "reverse", "compact",
		"chunk", "pluck", "pick":
		cost.opaque, cost.rate = true, copyRate
	case "keys", "values", "omit":
		cost.opaque = true
	case "print", "printf", "println", "cat", "join", "toString", "eq", "ne", "lt", "le", "gt", "ge", "has", "without", "contains",
		"hasPrefix", "hasSuffix", "trim", "trimPrefix", "trimSuffix", "trunc", "substr", "replace", "repeat",
		"until", "untilStep", "fromConfigMap", "fromSecret":
		cost.rate = copyRate
	}
	return cost
}

// wrapWithMetering wraps function in one of the same type, so that text/template
// checks and converts its arguments as it would for the original.
func (r *run) wrapWithMetering(name string, function reflect.Value) any {
	cost, variadic := getFunctionCost(normalizeFunctionName(name)), function.Type().IsVariadic()
	invoke := function.Call
	if variadic {
		invoke = function.CallSlice
	}
	// An error about the context prints it, so the context must stay within the size and depth limits after a mutation.
	checkContextMutation := r.program.usesWholeContext && isMutatingFunction(name)
	return reflect.MakeFunc(function.Type(), func(in []reflect.Value) []reflect.Value {
		args := flattenArguments(in, variadic)
		var total valueSize
		for _, arg := range args {
			if !cost.opaque {
				s := valueSize{nodes: 1}
				if arg.Kind() == reflect.String {
					s.bytes = arg.Len()
				} else {
					s = r.measureValue(arg.Interface())
				}
				total = valueSize{nodes: total.nodes + s.nodes, bytes: total.bytes + s.bytes}
				r.checkValueSize(total.bytes)
			}
		}
		r.consumeSteps(callSteps + total.bytes/cost.rate)
		if cost.checkCost != nil {
			cost.checkCost(r, args, total)
		}
		r.activeCall = call{name, args}
		out := invoke(in)
		if len(out) == 2 && !out[1].IsNil() {
			return out
		}
		r.activeCall = call{}
		if !cost.returnsArgument {
			r.chargeValue(computeShallowSize(out[0]), cost.rate)
		}
		if checkContextMutation {
			r.measureValue(r.context)
		}
		return out
	}).Interface()
}

// arguments holds the arguments of a call, with the variadic slice expanded.
type arguments []reflect.Value

func flattenArguments(in []reflect.Value, variadic bool) arguments {
	if !variadic {
		return in
	}
	rest := in[len(in)-1]
	args := append(make(arguments, 0, len(in)-1+rest.Len()), in[:len(in)-1]...)
	for i := range rest.Len() {
		args = append(args, rest.Index(i))
	}
	return args
}

func (a arguments) getString(i int) string { return a[i].String() }
func (a arguments) getInt(i int) int       { return int(a[i].Int()) }
