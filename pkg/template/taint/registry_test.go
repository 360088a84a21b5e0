package taint

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
	"github.com/policyagent/policy-agent/pkg/template/redact"
)

func newID(kind, namespace, name string) ID {
	return ID{schema.ParseGroupKind(kind), objects.Key{Namespace: namespace, Name: name}}
}

func TestRecordNeverLosesAFlag(t *testing.T) {
	for seed := range uint64(50) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 0))
		stored, expected, limit := newRecord("policies"), map[ID]Flags{}, random.IntN(60)
		for range 10 {
			additions := map[ID]Flags{}
			for range 8 {
				id := newID(fmt.Sprintf("Kind%d.example.com", random.IntN(3)), "ns", "secretname"+strconv.Itoa(random.IntN(30)))
				additions[id] = Flags(1 + random.IntN(int(allFlags)))
			}
			for id, flags := range additions {
				expected[id] |= flags
			}
			encoded := stored.withObjects(additions, limit).encode()
			g.Expect(bytes.Contains(encoded, []byte("secretname"))).To(BeFalse())
			stored = newRecord("policies")
			g.Expect(stored.decode(encoded)).To(Succeed())
			digestCount := 0
			for _, kind := range stored.kinds {
				digestCount += len(kind.digests)
			}
			g.Expect(digestCount).To(BeNumerically("<=", limit), "seed %d", seed)
			for id, flags := range expected {
				g.Expect(stored.getFlags(id)&flags).To(Equal(flags), "seed %d, %v", seed, id)
			}
		}
	}
}

func TestFullRecordFitsInASecret(t *testing.T) {
	g, additions := NewWithT(t), map[ID]Flags{}
	for i := range maxDigests {
		additions[newID("ConfigMap", "ns", strconv.Itoa(i))] = InValues
	}
	fullRecord := newRecord("policies").withObjects(additions, maxDigests)
	g.Expect(len(fullRecord.encode())).To(BeNumerically("<", 600_000))
	g.Expect(fullRecord.getFlags(newID("ConfigMap", "ns", "other"))).To(BeZero())

	widened := fullRecord.withObjects(map[ID]Flags{newID("Pod", "ns", "a"): InValues}, maxDigests)
	g.Expect(widened.getFlags(newID("ConfigMap", "ns", "other"))).To(Equal(InValues))
	g.Expect(widened.getFlags(newID("Pod", "ns", "other"))).To(BeZero())
}

func TestDecodeRejectsInvalidRecords(t *testing.T) {
	const hashKey = `"hashKey": "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="`
	for encoded, expected := range map[string]string{
		``:               "unexpected end",
		`{"version": 2}`: "version is 2",
		`{"version": 1}`: "hashKey has 0 bytes",
		`{"version": 1, ` + hashKey + `, "groups": [{"digests": "AAAA"}]}`: "truncated",
	} {
		NewWithT(t).Expect(newRecord("").decode([]byte(encoded))).To(MatchError(ContainSubstring(expected)))
	}
}

func TestFlags(t *testing.T) {
	r := NewRegistry()
	r.Add(newID("Pod", "a", "tainted"), InValues|InKeys)
	r.Add(newID("Service", "a", ""), InValues)
	r.Add(newID("Namespace", "", "secret"), InValues|InName)
	for id, expected := range map[ID]Flags{
		newID("Pod", "a", "tainted"):  InValues | InKeys,
		newID("Pod", "a", "other"):    0,
		newID("Pod", "b", "tainted"):  0,
		newID("Service", "a", "any"):  InValues,
		newID("Service", "b", "any"):  0,
		newID("Pod", "secret", "any"): InNamespace,
	} {
		NewWithT(t).Expect(r.Flags(id)).To(Equal(expected), "%v", id)
	}
}

func TestKnownSecretsAreIncompleteAfterEviction(t *testing.T) {
	r, id := NewRegistry(), newID("Pod", "a", "b")
	for i := range maxSetsPerEntry + 1 {
		r.Add(id, InValues, redact.FromValues(strconv.Itoa(i)))
		_, isComplete := r.KnownSecrets(id)
		NewWithT(t).Expect(isComplete).To(Equal(i < maxSetsPerEntry))
	}
}

func TestSecretValuesAreKeptForLimitedEntryCount(t *testing.T) {
	g, r := NewWithT(t), NewRegistry()
	for i := range maxEntriesWithSecrets + 1 {
		id := newID("Pod", "ns", strconv.Itoa(i))
		r.Add(id, InValues, redact.FromValues("password"))
		secrets, isComplete := r.KnownSecrets(id)
		g.Expect(secrets.IsSensitive()).To(Equal(i < maxEntriesWithSecrets))
		g.Expect(isComplete).To(Equal(i < maxEntriesWithSecrets))
		g.Expect(r.Flags(id)).To(Equal(InValues))
	}
}
