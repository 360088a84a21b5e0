package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"github.com/spf13/cast"
	"go.yaml.in/yaml/v3"
)

// commonFunctions holds sprig's functions and the built-in ones. A built-in that needs
// no metering has the value true, and text/template's implementation is used.
var commonFunctions = sync.OnceValue(func() map[string]any {
	functions := sprig.GenericFuncMap()
	for name := range strings.FieldsSeq("and or not len index call") {
		functions[name] = true
	}
	for name := range strings.FieldsSeq("lt le gt ge") {
		functions[name] = newOrderingFunction(name)
	}
	for name := range strings.FieldsSeq("quote squote cat") {
		functions[name] = wrapWithDecimals(functions[name].(func(...any) string))
	}
	toString := functions["toString"].(func(any) string)
	maps.Copy(functions, map[string]any{
		"print": wrapWithDecimals(fmt.Sprint), "printf": formatText, "println": wrapWithDecimals(fmt.Sprintln),
		"toString": func(value any) string { return toString(toDecimal(value)) },
		"fromJson": fromJSON, "mustFromJson": mustFromJSON,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		"eq": isEqual, "ne": isNotEqual,
		// Sprig's versions return a random order, which would make a policy update its object on every evaluation.
		"keys": listSortedKeys, "values": listSortedValues,
	})
	return functions
})

// policyFunctions extends or overrides commonFunctions in every dialect except custom messages.
// A function that needs the rendering state is stored as a func(*run) that returns it.
var policyFunctions = sync.OnceValue(func() map[string]any {
	functions := map[string]any{
		"lookup":                 func(r *run) any { return r.lookup },
		"fromConfigMap":          func(r *run) any { return r.fromConfigMap },
		"fromSecret":             func(r *run) any { return r.fromSecret },
		"copyConfigMapData":      func(r *run) any { return r.copyConfigMapData },
		"copySecretData":         func(r *run) any { return r.copySecretData },
		"fromClusterClaim":       func(r *run) any { return r.fromClusterClaim },
		"lookupClusterClaim":     func(r *run) any { return r.lookupClusterClaim },
		"getNodesWithExactRoles": func(r *run) any { return r.getNodesWithExactRoles },
		"hasNodesWithExactRoles": func(r *run) any { return r.hasNodesWithExactRoles },
		"protect":                func(r *run) any { return r.protect },

		"base64enc": encodeBase64, "base64dec": decodeBase64,
		"indent": indent, "autoindent": rejectAutoindent,
		"toInt": cast.ToInt, "toBool": toBool, "toLiteral": toLiteral,
		"toYaml": toYAML, "toYAML": toYAML, "fromYaml": fromYAML, "fromYAML": fromYAML,
	}
	for name := range strings.FieldsSeq("toJSON toRawJSON fromJSON mustToJSON mustToRawJSON mustFromJSON") {
		functions[name] = commonFunctions()[strings.Replace(name, "JSON", "Json", 1)]
	}
	return functions
})

// listFunctionTables returns the tables that the parser checks function names against.
func (d dialect) listFunctionTables() []map[string]any {
	tables := []map[string]any{commonFunctions()}
	if !d.sprigOnly {
		tables = append(tables, policyFunctions())
	}
	if d.allowSkip {
		tables = append(tables, map[string]any{"skipObject": func(r *run) any { return r.skipObject }})
	}
	return tables
}

// bindFunction returns the implementation of the function name, or nil to use text/template's built-in.
func (r *run) bindFunction(name string) any {
	switch {
	case name == "env" || name == "expandenv":
		return newDeniedFunction(name, "is considered a security risk")
	case r.program.engine.denylist.Has(name):
		return newDeniedFunction(name, "is not allowed")
	}
	var function any
	for _, table := range r.program.listFunctionTables() {
		if f, ok := table[name]; ok {
			function = f
		}
	}
	switch f := function.(type) {
	case bool:
		return nil
	case func(*run) any:
		function = f(r)
	}
	return r.wrapWithMetering(name, reflect.ValueOf(function))
}

type deniedError struct{ function, reason string }

func (e deniedError) Error() string {
	return fmt.Sprintf("use of denylisted template function: function '%s' %s", e.function, e.reason)
}

func newDeniedFunction(name, reason string) any {
	return func(...any) (any, error) { return nil, deniedError{name, reason} }
}

// normalizeFunctionName removes the must prefix and the JSON and YAML case variants, which do not affect the cost.
func normalizeFunctionName(name string) string {
	if rest, ok := strings.CutPrefix(name, "must"); ok && rest != "" {
		name = strings.ToLower(rest[:1]) + rest[1:]
	}
	return strings.Replace(strings.Replace(name, "JSON", "Json", 1), "YAML", "Yaml", 1)
}

func isMutatingFunction(name string) bool {
	return name == "set" || name == "unset" || strings.HasPrefix(normalizeFunctionName(name), "merge")
}

func isVolatileFunction(name string) bool {
	switch name {
	// The date functions use the current time for any argument that is not a time.
	case "now", "ago", "date", "dateInZone", "date_in_zone", "htmlDate", "htmlDateInZone", "durationRound",
		"uuidv4", "shuffle", "bcrypt", "htpasswd", "encryptAES", "getHostByName":
		return true
	}
	return strings.HasPrefix(name, "rand") || strings.HasPrefix(name, "gen")
}

func (r *run) skipObject(args ...any) (string, error) {
	if len(args) > 1 {
		return "", fmt.Errorf("expected one optional boolean argument but received %d arguments", len(args))
	}
	skip := true
	if len(args) == 1 {
		var ok bool
		skip, ok = args[0].(bool)
		if !ok {
			return "", fmt.Errorf("expected boolean but received '%v'", args[0])
		}
	}
	if skip {
		// A skip is irreversible, so the error stops execution of the rest of the template.
		r.skipped = true
		return "", errors.New("skipped")
	}
	return "", nil
}

func encodeBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func decodeBase64(text string) string {
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return err.Error()
	}
	return string(decoded)
}

func indent(spaces int, text string) string {
	return strings.TrimSpace(strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", spaces)))
}

func rejectAutoindent(string) (string, error) {
	return "", constantError("autoindent must be the last step of a pipeline")
}

func toBool(text string) bool {
	value, _ := strconv.ParseBool(text)
	return value
}

func toLiteral(text string) (string, error) {
	if strings.Contains(text, "\n") {
		return "", constantError("new lines are not allowed in the string passed to the toLiteral function")
	}
	return text, nil
}

func toYAML(value any) (string, error) {
	text, err := encodeYAML(value)
	return strings.TrimSuffix(text, "\n"), err
}

func fromYAML(text string) (value any, err error) {
	err = yaml.Unmarshal([]byte(text), &value)
	return value, err
}

func listSortedKeys(objects ...map[string]any) []string {
	keys := []string{}
	for _, object := range objects {
		keys = append(keys, slices.Sorted(maps.Keys(object))...)
	}
	return keys
}

func listSortedValues(object map[string]any) []any {
	values := []any{}
	for _, key := range listSortedKeys(object) {
		values = append(values, object[key])
	}
	return values
}

// The built-in eq prints operands that it cannot compare, so it must be metered, but it
// is callable only from a template.
var builtinEqual = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Parse("{{if eq .A .B}}={{end}}"))
})

func isEqual(first any, others ...any) (bool, error) {
	if len(others) == 0 {
		return false, constantError("missing argument for comparison")
	}
	for _, other := range others {
		if differ, err := isNotEqual(first, other); err != nil || !differ {
			return err == nil, err
		}
	}
	return false, nil
}

func isNotEqual(a, b any) (bool, error) {
	a, b = promoteIntegers(a, b)
	switch a.(type) {
	case string, bool, int, int64:
		if b == nil || reflect.TypeOf(a) == reflect.TypeOf(b) {
			return a != b, nil
		}
	}
	var out strings.Builder
	if err := builtinEqual().Execute(&out, struct{ A, B any }{a, b}); err != nil {
		return false, unwrapFunctionError(err)
	}
	return out.Len() == 0, nil
}
