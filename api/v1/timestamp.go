package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Timestamp is encoded with microsecond precision, and decoded at any precision that the schema allows.
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:Format=date-time
type Timestamp struct {
	metav1.MicroTime `json:",inline"`
}

// NewTimestamp truncates t to microseconds, so that it is unchanged by encoding and decoding.
func NewTimestamp(t time.Time) Timestamp {
	return Timestamp{metav1.NewMicroTime(t.Truncate(time.Microsecond))}
}

// UnmarshalJSON accepts any RFC 3339 time, whereas MicroTime requires exactly six fractional digits.
func (t *Timestamp) UnmarshalJSON(data []byte) error { return t.Time.UnmarshalJSON(data) }
