package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// rawDocument is the text between two document separators, or an error for the whole file.
type rawDocument struct {
	file string
	line int
	text []byte
	err  error
	// aliasBytes is the size that expanding the aliases adds to text.
	aliasBytes int64
	// values has one entry for a YAML document, and one for each value of a JSON stream.
	values []decodedValue
}

type decodedValue struct {
	objects []*objects.Object
	errs    []error
}

// Decode is Read for the content of one file.
func Decode(file string, data []byte) ([]Document, []*Error) {
	return decodeDocuments(splitDocuments(file, data))
}

func decodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return nil, fmt.Errorf("%w: save the file as UTF-8", err)
	}
	// YAML also ends a line at a CR without LF, and the search for separators does not.
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
}

// splitDocuments splits a file before parsing, so that an invalid document does not affect the others.
func splitDocuments(file string, data []byte) (rawDocuments []rawDocument) {
	text, err := decodeText(data)
	if err != nil {
		return []rawDocument{{file: file, err: err}}
	}
	// utilyaml.YAMLReader is unsuitable: at an invalid separator it drops the previous document and quotes
	// the line, which may contain a secret, and it reports no line numbers.
	current, start, offset, lineNumber := rawDocument{file: file, line: 1}, 0, 0, 0
	for line := range bytes.Lines(text) {
		lineNumber++
		if rest, isSeparator := bytes.CutPrefix(line, []byte("---")); isSeparator {
			current.text = text[start:offset]
			rawDocuments = append(rawDocuments, current)
			current, start = rawDocument{file: file, line: lineNumber + 1}, offset+len(line)
			rest = bytes.TrimSpace(rest)
			if len(rest) > 0 && rest[0] != '#' {
				err := fmt.Errorf("invalid YAML near line %d: only a comment may follow ---", lineNumber)
				current.values = []decodedValue{{errs: []error{err}}}
			}
		}
		offset += len(line)
	}
	current.text = text[start:]
	return append(rawDocuments, current)
}

func processInParallel(rawDocuments []rawDocument, process func(*rawDocument)) {
	var waitGroup sync.WaitGroup
	workerCount := runtime.GOMAXPROCS(0)
	for worker := range workerCount {
		waitGroup.Go(func() {
			for i := worker; i < len(rawDocuments); i += workerCount {
				process(&rawDocuments[i])
			}
		})
	}
	waitGroup.Wait()
}

func decodeDocuments(rawDocuments []rawDocument) (documents []Document, errs []*Error) {
	processInParallel(rawDocuments, (*rawDocument).measureAliases)
	rejectExcessAliases(rawDocuments)
	processInParallel(rawDocuments, (*rawDocument).decode)

	var position Position
	for _, d := range rawDocuments {
		if d.file != position.File {
			position = Position{File: d.file}
		}
		if d.err != nil {
			errs = append(errs, &Error{Position{File: d.file}, d.err})
		}
		for _, v := range d.values {
			position.Index, position.Line = position.Index+1, d.line
			for _, o := range v.objects {
				documents = append(documents, Document{position, o})
			}
			for _, err := range v.errs {
				errs = append(errs, &Error{position, err})
			}
		}
	}
	return documents, errs
}

// decode uses kubectl's decoder, so that a value has the same type as it would on a cluster.
func (d *rawDocument) decode() {
	if len(d.text) == 0 || d.values != nil {
		return
	}
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(d.text), 256)
	d.text = nil
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			d.values = append(d.values, decodedValue{errs: []error{d.translateYAMLError(err)}})
			return
		}
		if content := gjson.ParseBytes(raw); content.Type != gjson.Null {
			var v decodedValue
			v.addObjects(content, schema.GroupVersionKind{}, "")
			d.values = append(d.values, v)
		}
	}
}

var yamlLinePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)yaml: line (\d+): (.*)`) })

// translateYAMLError converts the line number in err from document-relative to file-relative.
func (d *rawDocument) translateYAMLError(err error) error {
	match := yamlLinePattern().FindStringSubmatch(err.Error())
	if match == nil {
		// An error without a line number quotes the invalid text, which may be a secret.
		switch text := err.Error(); {
		case strings.Contains(text, "map key"):
			return errors.New("invalid YAML: a key is not a string; a value that starts with {{ needs quotes")
		case strings.Contains(text, "anchor"):
			return errors.New("invalid YAML: an alias has no usable anchor; a value that starts with * needs quotes")
		case strings.Contains(text, "cannot decode"), strings.Contains(text, "invalid timestamp"):
			return errors.New("invalid YAML: a value does not match its tag; a value that starts with ! needs quotes")
		}
		if _, cause, isYAML := strings.Cut(err.Error(), "yaml: "); isYAML {
			return errors.New("invalid YAML: " + cause)
		}
		return err
	}
	line, _ := strconv.Atoi(match[1])
	return fmt.Errorf("invalid YAML near line %d: %s", d.line+line-1, match[2])
}

// addObjects appends an object, or the items of a list. itemGVK is the item kind of an enclosing typed list.
func (v *decodedValue) addObjects(content gjson.Result, itemGVK schema.GroupVersionKind, errorPrefix string) {
	apiVersion, kind := content.Get("apiVersion").Str, content.Get("kind").Str
	itemKind, isList := strings.CutSuffix(kind, "List")
	items := content
	if isList {
		items = content.Get("items")
		isList = items.IsArray() || items.Type == gjson.Null && content.Get("metadata.name").Str == ""
	}
	var err error
	switch {
	case isList || content.IsArray() && content.Get("0.kind").Exists():
		for i, item := range items.Array() {
			v.addObjects(item, schema.FromAPIVersionAndKind(apiVersion, itemKind), fmt.Sprintf("%sitem %d: ", errorPrefix, i+1))
		}
	case itemGVK.Kind == "" && apiVersion == "" && kind == "":
		err = ErrNotAnObject
	case itemGVK.Kind == "" && kind == "":
		err = errors.New("the object has no kind")
	case itemGVK.Kind == "" && apiVersion == "":
		err = fmt.Errorf("the %s has no apiVersion", kind)
	default:
		var o *objects.Object
		o, err = objects.Parse(itemGVK, []byte(content.Raw))
		if err == nil {
			v.objects = append(v.objects, o)
		}
	}
	if err != nil {
		v.errs = append(v.errs, fmt.Errorf("%s%w", errorPrefix, err))
	}
}
