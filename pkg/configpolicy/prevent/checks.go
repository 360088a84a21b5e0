package prevent

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/kube/compare"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// check is a CEL condition on one leaf of a definition.
type check struct{ path, expression string }

// node is a value in a definition.
type node struct {
	value any
	// source is the unrendered value at this path. It is used only if the rendering read a secret.
	source         any
	schema, parent *compare.Schema
	key, path      string
	// access is the CEL expression that reads the live value. Its type is optional, except for the root and for list items.
	access   string
	optional bool
	depth    int
}

// walker converts a definition to checks.
type walker struct {
	constraint evaluate.Constraint
	builtin    bool
	// If exact is set, a check is true only if the audit matches. Otherwise it is true whenever the audit might match.
	exact   bool
	skipped []string
}

func (w *walker) skipNode(n node, reason string) []check {
	if note := n.path + " (" + reason + ")"; !slices.Contains(w.skipped, note) && len(w.skipped) < maxChecks {
		w.skipped = append(w.skipped, note)
	}
	return nil
}

func (w *walker) walkDefinition(source any) (checks []check) {
	content := w.constraint.Definition.RequiredContent(w.constraint.Schema)
	root := node{value: content, source: source, schema: w.constraint.Schema, access: "dyn(object)"}
	secret := w.constraint.Resource.GroupKind() == objects.Secrets.GroupKind()
	for _, field := range w.listFields(root) {
		switch key := field.key; {
		case key == "apiVersion" || key == "kind":
		case key == "metadata":
			checks = append(checks, w.walkMetadata(field)...)
		case key == "status", key == "spec" && isNamespace(w.constraint.Resource):
			w.skipNode(field, "a write does not set it")
		case secret && (key == "data" || key == "stringData"):
			w.skipNode(field, "secret")
		default:
			checks = append(checks, w.walkNode(field)...)
		}
	}
	return append(checks, w.walkDirectives()...)
}

func (w *walker) walkMetadata(n node) (checks []check) {
	for _, field := range w.listFields(n) {
		values, _ := field.value.(map[string]any)
		switch {
		case field.key == "name" || field.key == "namespace":
		case field.key != "labels" && field.key != "annotations":
			w.skipNode(field, "not compared")
		case len(values) == 0:
			w.skipNode(field, "empty")
		default:
			for _, entry := range w.listFields(field) {
				key := entry.key
				if key == corev1.LastAppliedConfigAnnotation || key == corev1.LabelMetadataName || strings.HasPrefix(key, "deprecated.") {
					w.skipNode(entry, reasonNormalized)
				} else {
					checks = append(checks, w.walkScalar(entry)...)
				}
			}
		}
	}
	return checks
}

var getIdentifierPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9]*$`) })

const reservedWords = " true false null in as break const continue else for function if import let loop package " +
	"namespace return var void while "

// listFields returns the entries of a map node in key order, without those whose key may come from a secret.
func (w *walker) listFields(n node) (fields []node) {
	values, _ := n.value.(map[string]any)
	sources, _ := n.source.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		source, inSource := sources[key]
		if w.constraint.ReadSecrets && !inSource {
			w.skipNode(n, reasonSecret)
			continue
		}
		field := node{
			value: values[key], source: source, schema: n.schema.Field(key), parent: n.schema, key: key, optional: true, depth: n.depth,
		}
		field.path = n.path + "[" + strconv.Quote(key) + "]"
		field.access = n.access + "[?" + strconv.Quote(key) + "]"
		if getIdentifierPattern().MatchString(key) {
			field.path = strings.TrimPrefix(n.path+"."+key, ".")
			if !strings.Contains(reservedWords, " "+key+" ") {
				field.access = n.access + ".?" + key
			}
		}
		fields = append(fields, field)
	}
	return fields
}

const (
	reasonSecret     = "may come from a secret"
	reasonNormalized = "the server may rewrite it"
)

func (w *walker) walkNode(n node) (checks []check) {
	if n.schema == nil {
		return w.skipNode(n, "not in the schema")
	}
	switch value := n.value.(type) {
	case map[string]any:
		if len(value) == 0 {
			return w.skipNode(n, "empty")
		}
		for _, field := range w.listFields(n) {
			checks = append(checks, w.walkNode(field)...)
		}
		return checks
	case []any:
		return w.walkList(n, value)
	}
	return w.walkScalar(n)
}

// walkList returns one check, which requires each of items at any index of the live list.
func (w *walker) walkList(n node, items []any) []check {
	switch {
	case len(items) == 0:
		return w.skipNode(n, "empty")
	case !n.optional:
		return w.skipNode(n, "a list in a list")
	case w.exact && len(items) > 1:
		return w.skipNode(n, "a list of several items")
	}
	sources, _ := n.source.([]any)
	if w.constraint.ReadSecrets && len(sources) != len(items) {
		return w.skipNode(n, reasonSecret)
	}
	variable := "i" + strconv.Itoa(n.depth)
	var terms []check
	for i, value := range items {
		item := node{value: value, schema: n.schema.Item(), path: fmt.Sprintf("%s[%d]", n.path, i), access: variable, depth: n.depth + 1}
		if w.constraint.ReadSecrets {
			item.source = sources[i]
		}
		if checks := w.walkNode(item); len(checks) > 0 {
			terms = append(terms, check{expression: fmt.Sprintf("%s.orValue([]).exists(%s, %s)", n.access, variable, joinChecks(checks))})
		}
	}
	if len(terms) == 0 {
		return nil
	}
	return []check{{n.path, joinChecks(terms)}}
}

func joinChecks(checks []check) string {
	terms := make([]string, len(checks))
	for i, c := range checks {
		terms[i] = c.expression
	}
	return strings.Join(terms, " && ")
}

func (w *walker) walkScalar(n node) []check {
	var text, literal, zero string
	switch value := n.value.(type) {
	case string:
		text = value
		literal = strconv.Quote(value)
		zero = `""`
	case bool:
		text = strconv.FormatBool(value)
		literal = strconv.FormatBool(value)
		zero = "false"
	case int64:
		text = strconv.FormatInt(value, 10)
		literal = strconv.FormatInt(value, 10)
		zero = "0"
	case float64:
		return w.skipNode(n, "a float")
	}
	switch {
	case w.constraint.ReadSecrets && (text == "" || n.value != n.source):
		return w.skipNode(n, reasonSecret)
	case text == "":
		return w.skipNode(n, "empty")
	case w.exact && n.optional:
		return []check{{n.path, n.access + " == optional.of(dyn(" + literal + "))"}}
	case w.exact:
		return []check{{n.path, n.access + " == " + literal}}
	case w.isNormalized(n, text):
		return w.skipNode(n, reasonNormalized)
	}
	live := n.access
	if n.optional {
		live += ".orValue(dyn(" + zero + "))"
	}
	equality := "string(" + live + ") == " + strconv.Quote(text)
	if number, isNumber := n.value.(int64); n.schema.IsQuantity() {
		equality = fmt.Sprintf("[string(%s)].all(v, isQuantity(v) && quantity(v).compareTo(quantity(%s)) == 0)", live, strconv.Quote(text))
	} else if isNumber && !w.builtin && (number >= 1e6 || number <= -1e6) {
		equality = "(" + live + " == " + literal + " || " + equality + ")" // Sent as a float, it would print with an exponent.
	}
	return []check{{n.path, equality}}
}

// isNormalized reports whether the server would store the desired value in another form, which the audit accepts.
func (w *walker) isNormalized(n node, text string) bool {
	if n.schema.IsQuantity() {
		if len(text) > 32 || strings.ContainsAny(text, "eE") {
			return true
		}
		quantity, err := resource.ParseQuantity(text)
		return err != nil || !quantity.RoundUp(resource.Milli)
	}
	if !w.builtin || !n.optional {
		return false
	}
	accepts := func(live map[string]any) bool {
		return compare.Compile(map[string]any{n.key: n.value}, compare.MustHave, compare.MustHave).Matches(live, n.parent)
	}
	canonical := text
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		canonical = base64.StdEncoding.EncodeToString(data)
	} else if timestamp, err := time.Parse(time.RFC3339, text); err == nil {
		canonical = timestamp.UTC().Format(time.RFC3339)
	}
	// A zero that means "unset" may be defaulted, and serviceAccount is overwritten with serviceAccountName.
	return canonical != text && accepts(map[string]any{n.key: canonical}) || n.value == int64(0) && accepts(nil) ||
		n.key == "serviceAccount" && n.parent.Field("automountServiceAccountToken") != n.schema
}
