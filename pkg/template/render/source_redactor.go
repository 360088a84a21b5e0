package render

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// redactedSource is a template's source with secret values removed, for use in error messages.
type redactedSource struct {
	text string
	// secrets are the removed values.
	secrets *redact.Set
}

var (
	// A templated kind may resolve to Secret.
	secretKind  = compileLazily(`\bkind["']?\s*:\s*["']?(?:Secret\b|\{\{)`)
	dataKey     = compileLazily(`\b(?:data|stringData)["']?[ \t]*:`)
	kindLine    = compileLazily(`^["']?kind["']?\s*:`)
	entryKey    = compileLazily(`^\s*["']?[\w.\-]+["']?:(?:\s+|$)`)
	blockHeader = compileLazily(`^[|>][-+0-9]*\s*$`)
	actionToken = compileLazily(stringLiteral + `|[()|]|[$.]?[\w.]+`)
	assignment  = compileLazily(`(\$\w+)\s*:?=\s*(` + stringLiteral + `)`)
	// The arguments of these functions identify a value and do not contain it.
	lookupCall = compileLazily(`^(?:lookup|from(?:Secret|ConfigMap)|copy(?:Secret|ConfigMap)Data|(?:from|lookup)ClusterClaim|fail)$`)
	keyedCall  = compileLazily(`^(?:index|get|hasKey|indent|nindent|template)$`)
)

func newObjectSourceRedactor(object map[string]any, known *redact.Set) func() redactedSource {
	// The caller may modify object later, so it is encoded now. Redaction is deferred until an error needs it.
	encoded, err := json.Marshal(object)
	return sync.OnceValue(func() redactedSource {
		var value any
		decoder := json.NewDecoder(strings.NewReader(string(encoded)))
		decoder.UseNumber()
		if err != nil || decoder.Decode(&value) != nil {
			return redactedSource{redact.Placeholder, known}
		}
		value, secrets := redactSource(value, known)
		redacted, _ := json.Marshal(value) // value was decoded from JSON, so encoding cannot fail.
		return redactedSource{string(redacted), secrets}
	})
}

func newRawSourceRedactor(text string, known *redact.Set) func() redactedSource {
	return sync.OnceValue(func() redactedSource {
		redacted, secrets := redactSource(text, known)
		return redactedSource{redacted.(string), secrets}
	})
}

// redactSource returns source with its secret values removed, and those values. It may modify source.
func redactSource(source any, known *redact.Set) (any, *redact.Set) {
	s := sourceRedactor{known: known, variables: sets.New[string]()}
	redacted := mapStrings(s.redactObject(copyValue(source)), s.redactRemaining)
	if !known.IsSensitive() {
		return redacted, s.collectSecrets()
	}
	// Redacting part of a known value prevents RedactText from matching the rest, so a second pass removes known values first.
	// That can remove the text that identifies a Secret definition, so the values from the first pass are kept.
	s.known, s.removedValues = s.collectSecrets(), nil
	source = mapStrings(source, func(text string) string {
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			lines[i] = known.RedactText(line)
		}
		return strings.Join(lines, "\n")
	})
	return mapStrings(s.redactObject(source), s.redactRemaining), s.known
}

// sourceRedactor removes the values of Secret definitions from a source. It keeps the
// actions that look them up, because most errors refer to those.
type sourceRedactor struct {
	known         *redact.Set
	removedValues []string
	// variables are the template variables that a Secret's values reference.
	variables sets.Set[string]
}

func (s *sourceRedactor) collectSecrets() *redact.Set {
	return redact.Union(s.known, redact.FromValues(s.removedValues...))
}

func (s *sourceRedactor) redactValue(text string) string {
	s.removedValues = append(s.removedValues, text)
	return redact.Placeholder
}

func (s *sourceRedactor) redactLiteral(literal string) string {
	text, err := strconv.Unquote(literal)
	if err != nil {
		text = literal
	}
	if strings.TrimSpace(text) == "" {
		return literal
	}
	return `"` + s.redactValue(text) + `"`
}

// redactRemaining redacts the known values, and the literals assigned to s.variables, which is complete only after redactObject.
func (s *sourceRedactor) redactRemaining(text string) string {
	if len(s.variables) > 0 {
		text = assignment().ReplaceAllStringFunc(text, func(match string) string {
			if parts := assignment().FindStringSubmatch(match); s.variables.Has(parts[1]) {
				return strings.TrimSuffix(match, parts[2]) + s.redactLiteral(parts[2])
			}
			return match
		})
	}
	return s.known.RedactText(text)
}

func mapStrings(value any, transform func(string) string) any {
	switch value := value.(type) {
	case string:
		return transform(value)
	case []any:
		for i, item := range value {
			value[i] = mapStrings(item, transform)
		}
	case map[string]any:
		changed := make(map[string]any, len(value))
		for key, item := range value {
			changed[transform(key)] = mapStrings(item, transform)
		}
		return changed
	}
	return value
}

// redactObject redacts Secrets at any depth of value, including manifests embedded in strings.
func (s *sourceRedactor) redactObject(value any) any {
	switch value := value.(type) {
	case string:
		return s.redactManifests(value)
	case []any:
		for i, item := range value {
			value[i] = s.redactObject(item)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		for key, item := range value {
			if (key == "data" || key == "stringData") && (kind == "Secret" || IsTemplate(kind)) {
				value[key] = s.redactData(item)
			} else {
				value[key] = s.redactObject(item)
			}
		}
	}
	return value
}

func (s *sourceRedactor) redactData(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return s.redactScalar(value)
	case map[string]any:
		for key, item := range value {
			value[key] = s.redactData(item)
		}
		return value
	}
	return s.redactValue(fmt.Sprint(value))
}

// redactScalar redacts the text outside actions, and the literals inside them.
func (s *sourceRedactor) redactScalar(text string) string {
	previousCount := len(s.removedValues)
	text = mapActions(text, s.redactPlainText, func(action string) string { return action })
	hasPlainText := len(s.removedValues) > previousCount
	return managedDelimiters().action.ReplaceAllStringFunc(text, func(action string) string { return s.redactAction(action, hasPlainText) })
}

var keywords = sets.New(strings.Fields("if else end range with define block template break continue nil true false skipObject hub")...)

func isReservedWord(token string) bool {
	return commonFunctions()[token] != nil || policyFunctions()[token] != nil || keywords.Has(token)
}

func mapActions(text string, outside, inside func(string) string) string {
	return mapMatches(text, managedDelimiters().action, outside, inside)
}

func mapMatches(text string, re *regexp.Regexp, outside, inside func(string) string) string {
	var out strings.Builder
	consumed := 0
	for _, location := range re.FindAllStringIndex(text, -1) {
		out.WriteString(outside(text[consumed:location[0]]))
		out.WriteString(inside(text[location[0]:location[1]]))
		consumed = location[1]
	}
	return out.String() + outside(text[consumed:])
}

func (s *sourceRedactor) redactPlainText(text string) string {
	trimmed := strings.Trim(text, " \t\r\n'\"")
	if trimmed == "" || encryptedValue().FindString(trimmed) == trimmed {
		return text
	}
	if strings.Contains(trimmed, "{{") {
		// The action is unterminated, so the parser's error may quote any part of it.
		s.removedValues = append(s.removedValues, wordPattern().FindAllString(trimmed, -1)...)
	}
	return strings.Replace(text, trimmed, s.redactValue(trimmed), 1)
}

// redactAction redacts the literals in action. If hasPlainText is set, it also redacts unknown
// identifiers, because the braces may be part of a password rather than delimiters.
func (s *sourceRedactor) redactAction(action string, hasPlainText bool) string {
	type command struct{ isLookup, isKeyed bool }
	stack := []command{{}}
	return mapMatches(action, actionToken(), func(between string) string { return between }, func(token string) string {
		top := &stack[len(stack)-1]
		switch c := token[0]; {
		case c == '(':
			stack = append(stack, command{isLookup: top.isLookup})
		case c == ')':
			stack = stack[:max(1, len(stack)-1)]
		case c == '|':
			*top = command{isLookup: len(stack) > 1 && stack[len(stack)-2].isLookup}
		case top.isLookup || top.isKeyed:
		case c == '"' || c == '`':
			if !strings.HasPrefix(token[1:], encryptedPrefix) {
				return s.redactLiteral(token)
			}
		case c == '$':
			s.variables.Insert(token)
		case '0' <= c && c <= '9' && len(token) > 3:
			return s.redactValue(token)
		case hasPlainText && c != '.' && !isReservedWord(token):
			return s.redactValue(token)
		default:
			*top = command{lookupCall().MatchString(token), keyedCall().MatchString(token)}
		}
		return token
	})
}
