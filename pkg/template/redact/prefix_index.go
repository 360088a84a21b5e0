package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// minSubstringLength is the length in bytes from which a value is redacted even inside a word.
const minSubstringLength = 6

// prefixIndex is a sorted list of strings. Binary search keeps the cost of a lookup nearly the
// same for ten values as for the output of a rendering over ten thousand objects.
type prefixIndex []string

func newPrefixIndex(texts []string) prefixIndex {
	texts = slices.DeleteFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" })
	slices.Sort(texts)
	return slices.Compact(texts)
}

// findLongestPrefix returns the length of the longest entry that is a prefix of text.
func (index prefixIndex) findLongestPrefix(text string) int {
	for text != "" {
		i, found := slices.BinarySearch(index, text)
		if found {
			return len(text)
		}
		if i == 0 {
			break
		}
		// An entry that is a prefix of text is also a prefix of the entry that sorts directly before text.
		predecessor, commonLength := index[i-1], 0
		for commonLength < min(len(predecessor), len(text)) && predecessor[commonLength] == text[commonLength] {
			commonLength++
		}
		text = text[:commonLength]
	}
	return 0
}

// replaceMatches replaces each match in text with Placeholder, and merges overlapping matches.
// A match shorter than minSubstringMatch is replaced only if it is a complete token.
func (s *Set) replaceMatches(text string, minSubstringMatch int, getIndex func(*Set) prefixIndex) string {
	var isMatched []bool
	s.forEachSubset(func(part *Set) {
		index, covered := getIndex(part), 0
		for offset := 0; offset < len(text) && len(index) > 0; offset++ {
			if strings.HasPrefix(text[offset:], Placeholder) {
				offset += len(Placeholder) - 1
				continue
			}
			n := index.findLongestPrefix(text[offset:])
			for n > 0 && n < minSubstringMatch && !isToken(text, offset, offset+n) {
				n = index.findLongestPrefix(text[offset : offset+n-1])
			}
			if n > 0 && isMatched == nil {
				isMatched = make([]bool, len(text))
			}
			for covered = max(covered, offset); covered < offset+n; covered++ {
				isMatched[covered] = true
			}
		}
	})
	if isMatched == nil {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		if !isMatched[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !isMatched[i-1] {
			out.WriteString(Placeholder)
		}
	}
	return out.String()
}

func isToken(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	afterEscape := start >= 2 && text[start-2] == '\\'
	return (!isWordRune(before) || afterEscape) && !isWordRune(after)
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func isPrintable(text []byte) bool {
	return utf8.Valid(text) && !bytes.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) })
}

func appendEncodings(texts []string, text string) []string {
	padded := base64.StdEncoding.EncodeToString([]byte(text))
	texts = append(texts, padded, base64.URLEncoding.EncodeToString([]byte(text)))
	if unpadded := strings.TrimRight(padded, "="); len(unpadded) >= minSubstringLength {
		texts = append(texts, unpadded)
	}
	return texts
}

// appendQuotedForms appends text quoted zero, one and two times, because errors quote JSON that quotes the value.
func appendQuotedForms(texts []string, text string) []string {
	texts = append(texts, text)
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"'\<>&`, r) }) {
		return texts
	}
	for _, quoted := range listQuotedForms(text) {
		texts = append(append(texts, quoted), listQuotedForms(quoted)...)
	}
	return texts
}

func listQuotedForms(text string) []string {
	quoted := []string{strconv.Quote(text), strconv.QuoteToASCII(text), "'" + strings.ReplaceAll(text, "'", "''") + "'"}
	for _, escapeHTML := range []bool{true, false} {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(escapeHTML)
		_ = encoder.Encode(text) // Encoding a string cannot fail.
		quoted = append(quoted, strings.TrimSuffix(out.String(), "\n"))
	}
	for i, q := range quoted {
		quoted[i] = q[1 : len(q)-1]
	}
	slices.Sort(quoted)
	return slices.Compact(quoted)
}
