package render

import (
	"context"
	"maps"
	"slices"

	"github.com/policyagent/policy-agent/pkg/template/redact"
)

const conversionErrorPrefix = "failed to convert the resolved template to JSON: "

// document is a program whose output is YAML.
type document struct {
	*program
	text              string
	getRedactedSource func() redactedSource
	// inherited are the secret values from Options.Secrets, and decrypted are the plaintexts of the source's encrypted values.
	inherited, decrypted *redact.Set
}

func (e *Engine) compileObject(object map[string]any, templateDialect dialect, o Options) (*document, error) {
	getRedactedSource := newObjectSourceRedactor(object, o.Secrets)
	src, err := encodeSource(object)
	if err != nil {
		return nil, newParseError(getRedactedSource(), err)
	}
	return e.compileDocument(src, getRedactedSource, templateDialect, o)
}

func (e *Engine) compileDocument(
	src *source, getRedactedSource func() redactedSource, templateDialect dialect, o Options,
) (*document, error) {
	d := &document{text: src.text, getRedactedSource: getRedactedSource, inherited: o.Secrets}
	plaintexts, err := o.Decryption.decryptAll(src.text)
	if err != nil {
		return nil, err
	}
	d.decrypted = redact.FromValues(slices.Collect(maps.Values(plaintexts))...)

	autoindent := !e.denylist.Has("autoindent")
	src.unescapeActions(templateDialect.delimiters, autoindent)
	src.unquoteCoercedValues(templateDialect.delimiters)
	if autoindent {
		src.expandAutoindent(templateDialect.delimiters)
	}
	d.program, err = e.compileProgram("tmpl", src, templateDialect, plaintexts)
	if err != nil {
		return nil, newParseError(getRedactedSource(), err)
	}
	return d, nil
}

func (d *document) render(ctx context.Context, in input) (Output, error) {
	r := d.acquireRun(ctx, in)
	defer r.releaseRun()
	r.recordSecrets(in.secrets)
	r.recordSecrets(d.decrypted)
	r.sensitive = r.sensitive || d.inherited.IsSensitive()

	err := r.execute()
	if r.skipped {
		return Output{Skipped: true, Secrets: d.collectSecrets(r, nil)}, nil
	}
	if err != nil {
		return Output{}, d.newExecutionError(r, err)
	}
	if err := r.waitForMemory(estimateDecodingBytes(r.output.Bytes())); err != nil {
		return Output{}, err
	}
	value, err := decodeOutput(r.output.Bytes(), r.placeholderValues)
	if err != nil {
		return Output{}, d.newOutputError(r, err)
	}
	return Output{Value: value, Secrets: d.collectSecrets(r, value)}, nil
}

func (d *document) collectSecrets(r *run, value any) *redact.Set {
	if !r.sensitive {
		return nil
	}
	outputs := slices.DeleteFunc(appendStrings(r.printed, value), func(text string) bool {
		return slices.Contains(r.publicNames, text)
	})
	return redact.Union(d.inherited, redact.FromRendering(d.text, r.readSecrets, outputs))
}

func appendStrings(texts []string, value any) []string {
	switch value := value.(type) {
	case string:
		texts = append(texts, value)
	case []any:
		for _, item := range value {
			texts = appendStrings(texts, item)
		}
	case map[string]any:
		for key, item := range value {
			texts = appendStrings(append(texts, key), item)
		}
	}
	return texts
}
