package render

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"text/template"
)

// mustFromJSON decodes integers exactly. Sprig's version returns float64, which prints 1000000 as 1e+06.
func mustFromJSON(text string) (value any, err error) {
	// Unlike a Decoder, Unmarshal rejects trailing data.
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return convertNumbers(value), err
}

func fromJSON(text string) any {
	value, _ := mustFromJSON(text) // As in sprig, invalid JSON yields nil.
	return value
}

// convertNumbers converts each json.Number in value to the type that fromYaml uses. A number that no type can hold is unchanged.
func convertNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if number, err := strconv.Atoi(string(value)); err == nil {
			return number
		}
		if number, err := strconv.ParseUint(string(value), 10, 64); err == nil {
			return number
		}
		if number, err := value.Float64(); err == nil && strings.ContainsAny(string(value), ".eE") {
			return number
		}
	case []any:
		for i, item := range value {
			value[i] = convertNumbers(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = convertNumbers(item)
		}
	}
	return value
}

// decimalFloat prints without an exponent.
type decimalFloat float64

func (f decimalFloat) String() string { return strconv.FormatFloat(float64(f), 'f', -1, 64) }

// toDecimal wraps a float64 in the range that JSON writes without an exponent, and returns any other value unchanged.
func toDecimal(value any) any {
	if number, isFloat := value.(float64); isFloat && math.Abs(number) >= 1e-6 && math.Abs(number) < 1e21 {
		return decimalFloat(number)
	}
	return value
}

// wrapWithDecimals returns format with toDecimal applied to its arguments.
func wrapWithDecimals(format func(...any) string) func(...any) string {
	return func(args ...any) string {
		for i, arg := range args {
			args[i] = toDecimal(arg)
		}
		return format(args...)
	}
}

// integerOperand is an integer that also accepts the floating-point verbs.
type integerOperand int

// Format implements fmt.Formatter.
func (operand integerOperand) Format(state fmt.State, verb rune) {
	var value any = int(operand)
	if strings.ContainsRune("eEfFgG", verb) {
		value = float64(operand)
	}
	_, _ = fmt.Fprintf(state, fmt.FormatString(state, verb), value)
}

var floatVerb = compileLazily(`%[^a-zA-Z%]*[eEfFgG]`)

// formatText is printf. Templates written for sprig's fromJson print its integers with %.0f.
func formatText(format string, args ...any) string {
	if !strings.Contains(format, "*") && floatVerb().MatchString(format) {
		for i, arg := range args {
			if number, isInt := arg.(int); isInt {
				args[i] = integerOperand(number)
			}
		}
	}
	return fmt.Sprintf(format, args...)
}

// promoteIntegers converts an integer that is compared with a float64, so that fromJson's numbers compare with both.
func promoteIntegers(a, b any) (left, right any) {
	promote := func(value, other any) any {
		if _, isFloat := other.(float64); isFloat && reflect.ValueOf(value).CanInt() {
			return float64(reflect.ValueOf(value).Int())
		}
		return value
	}
	return promote(a, b), promote(b, a)
}

// newOrderingFunction returns the built-in comparison name, such as lt, with promoteIntegers applied to its operands.
func newOrderingFunction(name string) func(a, b any) (bool, error) {
	builtin := sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Parse("{{if " + name + " .A .B}}={{end}}"))
	})
	return func(a, b any) (bool, error) {
		a, b = promoteIntegers(a, b)
		var out strings.Builder
		if err := builtin().Execute(&out, struct{ A, B any }{a, b}); err != nil {
			return false, constantError(unwrapFunctionError(err).Error()) // The text names only types.
		}
		return out.Len() > 0, nil
	}
}
