package render

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

// statusError has text that is safe to put in a policy's status. cause is for
// errors.Is and errors.As only, because its text may contain secret values.
type statusError struct {
	text  string
	cause error
}

func (e *statusError) Error() string { return e.text }
func (e *statusError) Unwrap() error { return e.cause }

// constantError contains no template data, so it never needs redaction.
type constantError string

func (e constantError) Error() string { return string(e) }

// An error message omits a source, and truncates a cause or the action that it quotes, above these lengths.
const (
	maxErrorSourceBytes = 1024
	maxErrorDetailBytes = 1024
	maxErrorActionBytes = 200
)

var (
	wordPattern = compileLazily(`[\p{L}\p{N}]+`)
	// These are text/template's own errors that print a value.
	printedValue = compileLazily(`(?s)(>: range can't iterate over |>: can't use |index out of range: ).*`)
	builtinCall  = compileLazily(`error calling (?:index|len|call): $`)
	// callLocation separates the function's name from the position and the excerpt of a failed call.
	callLocation = compileLazily(`(?s)^(.*? at <)(.*)(>: error calling (\w+): )$`)
	quotedAction = compileLazily(`(?s) at <(.*?)>: `)
	quotedToken  = compileLazily(`"(?:[^"\\]|\\.)*"`)
	// These are the YAML libraries' errors that quote the document.
	quotedYAML = compileLazily(
		"(?s)(unknown anchor |anchor |mapping key |cannot decode |cannot unmarshal |map key:? |unsupported value: ).*")
)

func newParseError(redacted redactedSource, err error) error {
	detail := err.Error()
	if redacted.secrets.IsSensitive() {
		// The parser quotes one word of a value, or its first ten characters, and RedactText matches only complete values.
		redactor := newErrorRedactor(redacted, nil, nil)
		detail = quotedToken().ReplaceAllStringFunc(redacted.secrets.RedactText(detail), func(token string) string {
			if rest := strings.ReplaceAll(token, redact.Placeholder, ""); !wordPattern().MatchString(rest) || redactor.isPublic(rest) {
				return token
			}
			return `"` + redact.Placeholder + `"`
		})
	}
	return &statusError{"failed to parse the template JSON string " + formatSourceError(redacted.text, detail), err}
}

// formatSourceError returns "source: detail". It omits a long source, which would hide the cause.
func formatSourceError(source, detail string) string {
	if len(source) > maxErrorSourceBytes {
		source = fmt.Sprintf("(%d bytes)", len(source))
	}
	return source + ": " + shortenDetail(detail)
}

// shortenDetail must run after redaction, which does not match a truncated value.
func shortenDetail(detail string) string {
	if m := quotedAction().FindStringSubmatchIndex(detail); m != nil {
		detail = detail[:m[2]] + truncateText(detail[m[2]:m[3]], maxErrorActionBytes) + detail[m[3]:]
	}
	return truncateText(detail, maxErrorDetailBytes)
}

func truncateText(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes], "") + "..."
}

// unwrapFunctionError returns the error that a template function returned, or nil if err has another cause.
func unwrapFunctionError(err error) error {
	if failure, ok := errors.AsType[template.ExecError](err); ok {
		return errors.Unwrap(failure.Err)
	}
	return nil
}

func (d *document) newExecutionError(r *run, err error) error {
	redacted, detail := d.getRedactedSource(), err.Error()
	if r.abortErr == nil && (r.sensitive || redacted.secrets.IsSensitive()) {
		detail = newErrorRedactor(redacted, r.readSecrets, r.publicNames).redactExecutionError(err, r.activeCall)
	}
	return &statusError{"failed to resolve the template " + formatSourceError(redacted.text, detail), err}
}

func (d *document) newOutputError(r *run, err error) error {
	detail := err.Error()
	if r.sensitive || d.getRedactedSource().secrets.IsSensitive() {
		detail = redactYAMLError(detail)
	}
	return &statusError{conversionErrorPrefix + shortenDetail(detail), err}
}

func redactYAMLError(detail string) string {
	return quotedYAML().ReplaceAllString(detail, "${1}"+redact.Placeholder)
}

// errorRedactor redacts the errors of a sensitive rendering. The template may have transformed
// a secret value arbitrarily, so only text that is known to be public is kept.
type errorRedactor struct {
	// sourceSecrets are the secret values in the source. allSecrets also includes those that the rendering read.
	sourceSecrets, allSecrets *redact.Set
	source                    string
	publicWords               sets.Set[string]
}

func newErrorRedactor(redacted redactedSource, readSecrets []*redact.Set, publicNames []string) errorRedactor {
	source := redacted.text + " " + strings.Join(publicNames, " ")
	words := wordPattern().FindAllString(strings.ReplaceAll(source, `\n`, " ")+" "+source, -1)
	return errorRedactor{
		sourceSecrets: redacted.secrets,
		allSecrets:    redact.Union(redacted.secrets, redact.Union(readSecrets...)),
		source:        source,
		publicWords:   sets.New(words...),
	}
}

// isPublic reports whether text consists only of words from the redacted source and the target's names.
func (e errorRedactor) isPublic(text string) bool {
	words := wordPattern().FindAllString(text, -1)
	if len(words) == 0 {
		return strings.Contains(e.source, text)
	}
	return e.publicWords.HasAll(words...)
}

func (e errorRedactor) redactExecutionError(err error, failedCall call) string {
	cause := unwrapFunctionError(err)
	if cause == nil {
		return e.sourceSecrets.RedactText(redactPrintedValue(err.Error()))
	}
	// The text before the cause is a position and an excerpt of the source.
	location, ok := strings.CutSuffix(err.Error(), cause.Error())
	if !ok {
		return redact.Placeholder
	}
	if failedCall.name == "" && builtinCall().MatchString(location) {
		return e.redactLocation(location) + redactPrintedValue(cause.Error())
	}
	return e.redactLocation(location) + e.redactCause(cause, failedCall)
}

// redactLocation keeps the name of the failed function, which may contain a redacted value by coincidence.
func (e errorRedactor) redactLocation(location string) string {
	parts := callLocation().FindStringSubmatch(location)
	if parts == nil || !isReservedWord(parts[4]) {
		return e.sourceSecrets.RedactText(location)
	}
	position, excerpt, suffix, function := parts[1], parts[2], parts[3], parts[4]
	if operands, found := strings.CutPrefix(excerpt, function); found {
		return position + function + e.sourceSecrets.RedactText(operands) + suffix
	}
	return position + e.sourceSecrets.RedactText(excerpt) + suffix
}

func redactPrintedValue(text string) string {
	return printedValue().ReplaceAllString(text, "${1}"+redact.Placeholder)
}

func (e errorRedactor) redactCause(cause error, failedCall call) string {
	_, isConstant := errors.AsType[constantError](cause)
	_, isDenied := errors.AsType[deniedError](cause)
	_, isLookup := errors.AsType[lookupError](cause)
	if isConstant || isDenied {
		return cause.Error()
	}
	var sensitiveArguments []string
	opaque := failedCall.name == ""
	for _, arg := range failedCall.args {
		if arg.Kind() == reflect.Interface {
			arg = arg.Elem()
		}
		switch {
		case !arg.IsValid() || arg.Kind() == reflect.Bool:
		case arg.Kind() == reflect.String:
			if text := arg.String(); !e.isPublic(text) || !strings.Contains(e.source, text) && e.allSecrets.RedactText(text) != text {
				sensitiveArguments = append(sensitiveArguments, text)
			}
		default:
			opaque = true
		}
	}
	switch {
	case !opaque && len(sensitiveArguments) == 0:
		return cause.Error()
	case isLookup:
		return redact.FromValues(sensitiveArguments...).RedactText(cause.Error())
	case failedCall.name == "fail":
		// Words that appear in the template's source are kept.
		fields := strings.Fields(e.allSecrets.RedactText(cause.Error()))
		for i, field := range fields {
			if !e.isPublic(field) {
				fields[i] = redact.Placeholder
			}
		}
		return strings.Join(slices.Compact(fields), " ")
	case strings.HasPrefix(cause.Error(), "incompatible types for comparison"), strings.HasPrefix(cause.Error(), "expected one optional"):
		return cause.Error()
	}
	return redact.Placeholder
}
