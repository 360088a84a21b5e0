package fieldpath

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxSteps is the maximum length of a Path that Parse returns.
const MaxSteps = 100

// Parse is the inverse of Path.String. It also accepts [*] for every item of a list, and [=value] for a scalar item.
// Key values are returned as strings. An error states a column, and does not quote text, which may contain a secret.
func Parse(text string) (Path, error) {
	p := parser{rest: text}
	var path Path
	for p.rest != "" || len(path) == 0 {
		if len(path) == MaxSteps {
			return nil, fmt.Errorf("it has more than %d steps", MaxSteps)
		}
		step, err := p.parseStep(len(path) == 0)
		if err != nil {
			return nil, fmt.Errorf("%w at column %d", err, len(text)-len(p.rest)+1)
		}
		path = append(path, step)
	}
	return path, nil
}

// parser holds the text that has not been parsed yet.
type parser struct{ rest string }

func (p *parser) consumePrefix(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// consumeUnquoted returns the longest prefix that needs no quotes.
func (p *parser) consumeUnquoted(allowedPunctuation string) string {
	end := strings.IndexFunc(p.rest, func(r rune) bool { return !isUnquotedRune(r, allowedPunctuation) })
	if end < 0 {
		end = len(p.rest)
	}
	token := p.rest[:end]
	p.rest = p.rest[end:]
	return token
}

// parseString parses a quoted or unquoted string. The latter may be empty.
func (p *parser) parseString() (text string, isQuoted bool, err error) {
	if !strings.HasPrefix(p.rest, `"`) {
		return p.consumeUnquoted(keyValuePunctuation), false, nil
	}
	quoted, err := strconv.QuotedPrefix(p.rest)
	if err != nil {
		return "", true, errors.New("invalid quoted string")
	}
	p.rest = p.rest[len(quoted):]
	text, err = strconv.Unquote(quoted)
	return text, true, err
}

func (p *parser) parseStep(isFirst bool) (Step, error) {
	if p.consumePrefix("[") {
		step, err := p.parseSubscript()
		if err == nil && !p.consumePrefix("]") {
			err = errors.New(`expected "]"`)
		}
		return step, err
	}
	if !isFirst && !p.consumePrefix(".") {
		return Step{}, errors.New(`a key with punctuation must be written as ["a.b/c"]; expected "." or "["`)
	}
	field := p.consumeUnquoted(fieldNamePunctuation)
	if field == "" {
		return Step{}, errors.New("expected a field name")
	}
	return Step{Field: field}, nil
}

// parseSubscript parses the text between two brackets.
func (p *parser) parseSubscript() (Step, error) {
	item := &Item{Index: AnyIndex}
	if p.consumePrefix("*") {
		return Step{Item: item}, nil
	}
	name, isQuoted, err := p.parseString()
	if err != nil {
		return Step{}, err
	}
	if !strings.HasPrefix(p.rest, "=") {
		if isQuoted {
			return Step{Field: name}, nil
		}
		item.Index, err = strconv.Atoi(name)
		if err != nil || item.Index < 0 {
			return Step{}, errors.New("expected a quoted key, an index, *, name=value or =value")
		}
		return Step{Item: item}, nil
	}
	for {
		value, err := p.parseKeyValue()
		if err != nil {
			return Step{}, err
		}
		item.Key = append(item.Key, KeyField{Name: name, Value: value})
		if name == "" || !p.consumePrefix(",") {
			return Step{Item: item}, nil
		}
		name, _, err = p.parseString()
		if err != nil || name == "" {
			return Step{}, errors.New("expected name=value")
		}
	}
}

func (p *parser) parseKeyValue() (string, error) {
	if !p.consumePrefix("=") {
		return "", errors.New(`expected "="`)
	}
	value, isQuoted, err := p.parseString()
	if err == nil && value == "" && !isQuoted {
		err = errors.New("expected a value")
	}
	return value, err
}
