package objects

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestReadPage(t *testing.T) {
	const body = `{"kind":"PodList","items":[{"a":1},null,{"b":[2]}],"metadata":{"continue":"next","resourceVersion":"7"}}`
	var items []string
	readBody := func(body string) (listPage, error) {
		// One byte per read makes the decoder refill its buffer inside every token.
		reader := iotest.OneByteReader(strings.NewReader(body))
		return readPage(reader, schema.GroupVersionKind{}, func(o *Object) { items = append(items, o.text) })
	}
	page, err := readBody(body)
	if err != nil || page.Continue != "next" || page.ResourceVersion != "7" || !slices.Equal(items, []string{`{"a":1}`, `{"b":[2]}`}) {
		t.Fatalf("readPage returned %v, %+v, %v", items, page, err)
	}
	for end := range len(body) {
		if _, err := readBody(body[:end]); err == nil {
			t.Errorf("a page truncated after %q was accepted", body[:end])
		}
	}
	for body, isValid := range map[string]bool{
		`{"items":null}`: true, `{"kind":"PodList"}`: true, `{"kind":"Status"}`: false, `{"items":{}}`: false, `[]`: false,
	} {
		if _, err := readBody(body); (err == nil) != isValid {
			t.Errorf("%s: readPage returned error %v", body, err)
		}
	}
}

func TestReadPageParsesStreamedItemsLikeParse(t *testing.T) {
	expected, err := Parse(configMaps.GroupVersionKind, []byte(sampleJSON))
	if err != nil {
		t.Fatal(err)
	}
	var actual []*Object
	body := iotest.OneByteReader(strings.NewReader(`{"items":[` + sampleJSON + "," + sampleJSON + `]}`))
	_, err = readPage(body, configMaps.GroupVersionKind, func(o *Object) { actual = append(actual, o) })
	if err != nil || !reflect.DeepEqual(actual, []*Object{expected, expected}) {
		t.Errorf("readPage returned %#v, %v; expected two of %#v", actual, err, expected)
	}
}
