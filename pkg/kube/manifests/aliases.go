package manifests

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"

	"github.com/policyagent/policy-agent/pkg/kube/yamlsize"
)

const (
	// maxAliasBytes limits what YAML aliases add to all the documents of one Read.
	maxAliasBytes = 16 << 20
	// bytesPerNode is what an added node counts as, excluding its scalar value.
	bytesPerNode = 16
)

var errAliasLimit = fmt.Errorf("the YAML aliases of the input expand to more than the limit of %d MiB", maxAliasBytes>>20)

// measureAliases sets d.aliasBytes. It rejects a document that it cannot measure.
func (d *rawDocument) measureAliases() {
	if d.values != nil || bytes.IndexByte(d.text, '&') < 0 || bytes.IndexByte(d.text, '*') < 0 || isJSONStream(d.text) {
		return
	}
	size, err := yamlsize.Measure(d.text)
	if err != nil {
		d.values = []decodedValue{{errs: []error{d.translateYAMLError(err)}}}
		return
	}
	// A node takes at least one byte of text, so a document without aliases counts as 0.
	addedBytes, addedNodeCount := max(size.ScalarBytes-len(d.text), 0), max(size.NodeCount-len(d.text), 0)
	d.aliasBytes = int64(addedBytes) + int64(addedNodeCount)*bytesPerNode
}

// rejectExcessAliases rejects each document whose aliases exceed what the documents before it left of maxAliasBytes.
func rejectExcessAliases(rawDocuments []rawDocument) {
	remainingBytes := int64(maxAliasBytes)
	for i := range rawDocuments {
		d := &rawDocuments[i]
		if d.aliasBytes > remainingBytes {
			d.values = []decodedValue{{errs: []error{errAliasLimit}}}
		} else {
			remainingBytes -= d.aliasBytes
		}
	}
}

func isJSONStream(text []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	for {
		if err := decoder.SkipValue(); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
