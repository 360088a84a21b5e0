package objects

import (
	"testing"
	"time"
)

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2027, time.January, 8, 12, 0, 0, 0, time.UTC)
	for header, expected := range map[string]time.Duration{
		"": 0, "soon": 0, "-1": 0, "99999999999999999999": 0, "32": 32 * time.Second,
		"Fri, 08 Jan 2027 12:00:05 GMT": 5 * time.Second, "Fri, 08 Jan 2027 11:00:00 GMT": 0,
	} {
		if actual := parseRetryAfter(header, now); actual != expected {
			t.Errorf("parseRetryAfter(%q) returned %v, expected %v", header, actual, expected)
		}
	}
}
