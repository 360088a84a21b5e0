package objects

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
	"unique"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

var errNotAnObject = errors.New("the content is not a JSON object")

// Parse returns the Object encoded in data, and retains no reference to data.
// kind supplies apiVersion and kind if the JSON has none, as in the items of a list.
func Parse(kind schema.GroupVersionKind, data []byte) (*Object, error) {
	p := acquireParser(bytes.NewBuffer(data))
	defer p.release()
	o, err := p.readObject(kind)
	if err != nil || !p.isAtEOF() {
		return nil, errNotAnObject // err may quote the content, which may be secret.
	}
	return o, nil
}

// FromContent returns the Object for decoded content.
func FromContent(content map[string]any) (*Object, error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	return Parse(schema.GroupVersionKind{}, data)
}

// parseWatchEvent parses one line of a watch response. o is nil if line is not a valid event.
func parseWatchEvent(kind schema.GroupVersionKind, line []byte) (eventType watch.EventType, o *Object) {
	p := acquireParser(bytes.NewBuffer(line))
	defer p.release()
	err := p.readMembers(func(quotedName []byte) (err error) {
		if string(quotedName) == `"object"` {
			o, err = p.readObject(kind)
			return err
		}
		value, err := p.decoder.ReadValue()
		if string(quotedName) == `"type"` {
			eventType = watch.EventType(unquoteString(value))
		}
		return err
	})
	if err != nil || !p.isAtEOF() {
		return "", nil
	}
	return eventType, o
}

// parser validates JSON and converts it to Objects in a single pass.
type parser struct {
	decoder jsontext.Decoder
	// output accumulates the JSON of the current object, without managedFields.
	output []byte
	// header holds the apiVersion and kind that the current object lacks.
	header []byte
}

var (
	parserPool = sync.Pool{New: func() any { return new(parser) }}
	// decoderOptions accept what the API server's own decoder accepts.
	decoderOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// acquireParser returns a pooled parser of input. It reads a *bytes.Buffer without copying.
func acquireParser(input io.Reader) *parser {
	p := parserPool.Get().(*parser)
	p.decoder.Reset(input, decoderOptions...)
	return p
}

func (p *parser) release() {
	p.decoder.Reset(http.NoBody) // The pool must not retain the input.
	parserPool.Put(p)
}

func (p *parser) isAtEOF() bool {
	_, err := p.decoder.ReadToken()
	return errors.Is(err, io.EOF)
}

// readMembers reads a JSON object. It calls readValue with the name of each member, and readValue must consume the value.
func (p *parser) readMembers(readValue func(quotedName []byte) error) error {
	token, err := p.decoder.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '{' {
		return errNotAnObject
	}
	name := make(jsontext.Value, 0, 32)
	for p.decoder.PeekKind() != '}' {
		rawName, err := p.decoder.ReadValue()
		if err != nil {
			return err
		}
		name = append(name[:0], rawName...) // The next read invalidates rawName.
		if bytes.ContainsRune(name, '\\') {
			name = appendQuoted(nil, unquoteString(name))
		}
		if err := readValue(name); err != nil {
			return err
		}
	}
	_, err = p.decoder.ReadToken()
	return err
}

// readObject reads the next value, which must be a JSON object. kind is as in Parse.
func (p *parser) readObject(kind schema.GroupVersionKind) (*Object, error) {
	o := &Object{}
	hasAPIVersion, hasKind := false, false
	p.output = append(p.output[:0], '{')
	err := p.readMembers(func(quotedName []byte) error {
		switch string(quotedName) {
		case `"apiVersion"`:
			hasAPIVersion = true
		case `"kind"`:
			hasKind = true
		case `"metadata"`:
			if p.decoder.PeekKind() == '{' {
				p.output = appendName(p.output, quotedName)
				return p.readMetadata(o)
			}
		}
		_, err := p.copyMember(quotedName)
		return err
	})
	if err != nil {
		return nil, err
	}

	// The defaults go first, where GroupVersionKind finds them without scanning the object.
	p.header = append(p.header[:0], '{')
	apiVersion, kindName := kind.ToAPIVersionAndKind()
	if !hasKind && kindName != "" {
		p.header = appendQuoted(appendName(p.header, []byte(`"kind"`)), kindName)
	}
	if !hasAPIVersion && apiVersion != "" {
		p.header = appendQuoted(appendName(p.header, []byte(`"apiVersion"`)), apiVersion)
	}
	members := p.output[1:]
	if len(members) > 0 {
		p.header = appendSeparator(p.header)
	}
	o.text = string(p.header) + string(members) + "}"
	return o, nil
}

// readMetadata copies the metadata without managedFields to p.output, and sets the fields of o.
func (p *parser) readMetadata(o *Object) error {
	p.output = append(p.output, '{')
	err := p.readMembers(func(quotedName []byte) error {
		if string(quotedName) == `"managedFields"` {
			value, err := p.decoder.ReadValue()
			o.managers = parseManagers(gjson.ParseBytes(value))
			return err
		}
		value, err := p.copyMember(quotedName)
		switch string(quotedName) {
		case `"namespace"`:
			o.Namespace = unquoteString(value)
		case `"name"`:
			o.Name = unquoteString(value)
		case `"uid"`:
			o.UID = types.UID(unquoteString(value))
		case `"resourceVersion"`:
			o.ResourceVersion = unquoteString(value)
		case `"generation"`:
			o.Generation = gjson.ParseBytes(value).Int()
		case `"deletionTimestamp"`:
			o.Deleting = unquoteString(value) != ""
		case `"labels"`:
			o.labels = string(value)
		}
		return err
	})
	p.output = append(p.output, '}')
	return err
}

// copyMember appends quotedName and the next value to p.output. The returned value is valid until the next read.
// The decoder has validated both, so a jsontext.Encoder would only scan them a second time.
func (p *parser) copyMember(quotedName []byte) (jsontext.Value, error) {
	value, err := p.decoder.ReadValue()
	p.output = appendName(p.output, quotedName)
	p.output = append(p.output, value...)
	return value, err
}

// appendSeparator appends a comma, unless the JSON object that is open in output has no member yet.
func appendSeparator(output []byte) []byte {
	if output[len(output)-1] == '{' {
		return output
	}
	return append(output, ',')
}

func appendName(output, quotedName []byte) []byte {
	return append(append(appendSeparator(output), quotedName...), ':')
}

// appendQuoted replaces invalid UTF-8, which is the only error of AppendQuote.
func appendQuoted(output []byte, text string) []byte {
	output, _ = jsontext.AppendQuote(output, text)
	return output
}

// unquoteString returns "" if value is not a string.
func unquoteString(value jsontext.Value) string {
	if value.Kind() != '"' {
		return ""
	}
	if !bytes.ContainsRune(value, '\\') {
		return string(value[1 : len(value)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, value) // The decoder has validated the escape sequences.
	return string(text)
}

func parseManagers(list gjson.Result) (entries []managerEntry) {
	for _, item := range list.ForEach {
		var manager Manager
		var writeTime time.Time
		for key, value := range item.ForEach {
			switch key.Str {
			case "manager":
				manager.Name = value.Str
			case "subresource":
				manager.Subresource = value.Str
			case "time":
				writeTime = value.Time()
			case "fieldsV1":
				manager.Fields = value.Raw
			}
		}
		entries = append(entries, managerEntry{unique.Make(manager), writeTime.Unix()})
	}
	return entries
}
