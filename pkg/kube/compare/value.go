package compare

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

func isMap(value any) bool {
	_, ok := value.(map[string]any)

	return ok
}

func isList(value any) bool {
	_, ok := value.([]any)

	return ok
}

func isScalar(value any) bool { return !isMap(value) && !isList(value) }

// isZero reports whether value is null, false, 0, "", {} or [].
func isZero(value any) bool {
	switch v := value.(type) {
	case nil:
		return true
	case bool:
		return !v
	case string:
		return v == ""
	case int64:
		return v == 0
	case float64:
		return v == 0
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}

	return false
}

// isDeepZero reports whether value is zero or a map whose values are all recursively zero.
func isDeepZero(value any) bool {
	if fields, ok := value.(map[string]any); ok {
		for _, field := range fields {
			if !isDeepZero(field) {
				return false
			}
		}

		return true
	}

	return isZero(value)
}

// containsValue reports whether value, or any value nested in it, satisfies predicate.
func containsValue(value any, predicate func(any) bool) bool {
	if predicate(value) {
		return true
	}
	switch v := value.(type) {
	case map[string]any:
		for _, field := range v {
			if containsValue(field, predicate) {
				return true
			}
		}
	case []any:
		for _, item := range v {
			if containsValue(item, predicate) {
				return true
			}
		}
	}

	return false
}

// findExtraKeys returns the sorted keys of live that are not in desired.
func findExtraKeys(desired, live map[string]any) []string {
	var keys []string
	for key := range live {
		if _, ok := desired[key]; !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)

	return keys
}

// isIdentical reports whether a and b are the same JSON value, list order included.
func isIdentical(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		if !ok || len(a) != len(b) {
			return false
		}
		for key, value := range a {
			if other, ok := b[key]; !ok || !isIdentical(value, other) {
				return false
			}
		}

		return true
	case []any:
		b, ok := b.([]any)

		return ok && slices.EqualFunc(a, b, isIdentical)
	case int64:
		if b, ok := b.(float64); ok {
			integer, ok := toInteger(b)

			return ok && integer == a
		}
	case float64:
		if b, ok := b.(int64); ok {
			return isIdentical(b, a)
		}
	}

	return a == b
}

// toInteger converts f only if the conversion is exact; comparing as floats would make
// adjacent large integers equal.
func toInteger(f float64) (int64, bool) {
	if f != math.Trunc(f) || f < -(1<<63) || f >= 1<<63 {
		return 0, false
	}

	return int64(f), true
}

// isEqualScalar reports whether desired and live are semantically equal in a field with this schema.
func isEqualScalar(desired, live any, schema *Schema) bool {
	if isIdentical(desired, live) {
		return true
	}
	switch schema.notation() {
	case quantityNotation:
		return isEqualParsed(desired, live, parseQuantity, resource.Quantity.Equal)
	case base64Notation:
		return isEqualParsed(desired, live, parseBase64, bytes.Equal)
	case timeNotation:
		return isEqualParsed(desired, live, parseTime, time.Time.Equal)
	default:
		return false
	}
}

func isEqualParsed[T any](a, b any, parse func(any) (T, bool), equal func(T, T) bool) bool {
	x, ok := parse(a)
	if !ok {
		return false
	}
	y, ok := parse(b)

	return ok && equal(x, y)
}

// The time of quantity arithmetic grows with the exponent, so a short
// string such as 1e-999999999 would block the comparison.
const (
	maxQuantityLength   = 64
	maxQuantityExponent = len("e-99")
)

func parseQuantity(value any) (resource.Quantity, bool) {
	var text string
	switch v := value.(type) {
	case string:
		text = v
	case int64:
		return *resource.NewQuantity(v, resource.DecimalSI), true
	case float64:
		text = strconv.FormatFloat(v, 'f', -1, 64)
	}
	if len(text) > maxQuantityLength {
		return resource.Quantity{}, false
	}
	if exponentIndex := strings.IndexAny(text, "eE"); exponentIndex >= 0 && len(text)-exponentIndex > maxQuantityExponent {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)

	return quantity, err == nil
}

func parseBase64(value any) ([]byte, bool) {
	text, ok := value.(string)
	decoded, err := base64.StdEncoding.DecodeString(text)

	return decoded, ok && err == nil
}

func parseTime(value any) (time.Time, bool) {
	text, _ := value.(string)
	parsed, err := time.Parse(time.RFC3339, text)

	return parsed, err == nil
}
