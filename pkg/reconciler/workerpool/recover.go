package workerpool

import (
	"fmt"
	"runtime/debug"
)

// RunWithRecover calls fn. If fn panics, it recovers and returns the panic as a PanicError.
func RunWithRecover(fn func()) (panicErr *PanicError) {
	defer func() {
		if value := recover(); value != nil {
			panicErr = NewPanicError(value)
		}
	}()
	fn()
	return nil
}

// PanicError is a recovered panic. Its message omits the panic value, which could contain a secret.
type PanicError struct {
	valueType string
	Stack     []byte
}

// NewPanicError wraps the value that recover returned. Call it in the deferred function, so that Stack includes the panic site.
func NewPanicError(value any) *PanicError {
	if p, ok := value.(*PanicError); ok {
		return p
	}
	return &PanicError{valueType: fmt.Sprintf("%T", value), Stack: debug.Stack()}
}

func (p *PanicError) Error() string { return "panic of type " + p.valueType }
