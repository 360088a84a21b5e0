package remediate

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// storedFormatV1 is the format that released agents store. Every later version must decode it.
const storedFormatV1 = `{"version":1,"objects":[` +
	`{"apiVersion":"apps/v1","kind":"Deployment","namespace":"shop","name":"web","createdUID":"6c1e","hidden":true},` +
	`{"apiVersion":"v1","kind":"Namespace","name":"shop","creating":"2027-01-02T10:00:00Z"}]}`

func compressAndEncode(text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(compressed.Bytes())
}

func TestInventoryFormat(t *testing.T) {
	g := NewWithT(t)
	pendingSince := time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)
	expected := []storedObject{
		{"apps/v1", "Deployment", "shop", "web", "6c1e", time.Time{}, true, 0, ""},
		{"v1", "Namespace", "", "shop", "", pendingSince, false, 0, ""},
	}
	g.Expect(decodeInventory(compressAndEncode(storedFormatV1))).To(Equal(expected))

	compressed, err := encodeInventory(map[ID]*inventoryEntry{
		{schema.GroupKind{Kind: "Namespace"}, objects.Key{Name: "shop"}}: {
			apiVersion: "v1", pendingSince: pendingSince,
		},
		{schema.GroupKind{Group: "apps", Kind: "Deployment"}, objects.Key{Namespace: "shop", Name: "web"}}: {
			apiVersion: "apps/v1", createdUID: "6c1e", redacted: true,
		},
	})
	g.Expect(err).NotTo(HaveOccurred())
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(io.ReadAll(reader)).To(MatchJSON(storedFormatV1))
}

func TestDecodeInventoryRejectsInvalidInput(t *testing.T) {
	for _, stored := range []string{"", "not base64", compressAndEncode(`{"version":2}`), compressAndEncode(storedFormatV1[:40])} {
		if _, err := decodeInventory(stored); err == nil {
			t.Errorf("decodeInventory(%q) returned no error", stored)
		}
	}
}

func TestDocumentedObjectCountIsWithinSizeLimit(t *testing.T) {
	entries := map[ID]*inventoryEntry{}
	for i := range 25_000 {
		key := objects.Key{Namespace: fmt.Sprintf("tenant-%d", i/5), Name: fmt.Sprintf("baseline-settings-%d", i%5)}
		entries[ID{schema.GroupKind{Kind: "ConfigMap"}, key}] = &inventoryEntry{apiVersion: "v1", createdUID: uuid.NewUUID()}
	}
	compressed, err := encodeInventory(entries)
	if err != nil || len(compressed) > maxCompressedBytes {
		t.Fatalf("encodeInventory returned %d bytes and error %v", len(compressed), err)
	}
}
