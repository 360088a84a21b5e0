package render

import (
	"context"
	"fmt"
)

// MessageData is the context of a custom message.
type MessageData struct {
	DefaultMessage string
	// Policy is not modified by rendering.
	Policy map[string]any
}

// Message is a compiled customMessage.
type Message struct{ program *program }

// CompileMessage compiles a customMessage, which has sprig's functions and no lookups.
func (e *Engine) CompileMessage(text string) (*Message, error) {
	p, err := e.compileProgram("custom-msg", &source{text: text}, dialect{delimiters: managedDelimiters(), sprigOnly: true}, nil)
	if err != nil {
		return nil, fmt.Errorf("failed to parse custom template: %w", err)
	}
	return &Message{p}, nil
}

// UsesPolicy reports whether rendering needs MessageData.Policy.
func (m *Message) UsesPolicy() bool { return m.program.usesField("Policy") }

// Render returns the message for data. It is safe for concurrent use.
func (m *Message) Render(ctx context.Context, data MessageData) (string, error) {
	data.Policy = m.program.copyIfMutated(data.Policy)
	r := m.program.acquireRun(ctx, input{context: data})
	defer r.releaseRun()
	if err := r.execute(); err != nil {
		return "", &statusError{"failed to execute: " + shortenDetail(err.Error()), err}
	}
	return r.output.String(), nil
}
