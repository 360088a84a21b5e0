package report

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// entryOverheadBytes is the JSON size of a related object that has properties, excluding its apiVersion, kind, namespace and name.
const entryOverheadBytes = 245

// Inventory records which objects a policy created.
type Inventory interface {
	CreatedUID(id remediate.ID) types.UID
}

// relatedEntry is a related object before conversion to its status form.
type relatedEntry struct {
	id       remediate.ID
	template *evaluate.Template
	result   *evaluate.Result
	live     *objects.Object
}

func (e relatedEntry) isCompliant() bool { return e.result.State().IsCompliant() }

func (e relatedEntry) isExempt() bool { return e.result.State() == evaluate.Exempt }

// collectEntries returns one entry per addressed object, sorted by ID, and the number of violations.
func collectEntries(templates []*evaluate.Template) (entries []relatedEntry, violationCount int) {
	// Growing a slice of 300,000 entries by append would allocate five times its size in one burst.
	capacity := 0
	for _, t := range templates {
		capacity += countObjects(t).Total + 1 // The extra entry is for notMatched.
	}
	entries = make([]relatedEntry, 0, capacity)
	for _, t := range templates {
		if evalErr := t.EvaluationError(); evalErr != nil {
			if evalErr.Reason != evaluate.AllSkipped {
				violationCount++
			}
			continue
		}
		var notMatched *relatedEntry
		firstIndex := len(entries)
		for result := range t.Results() {
			e := relatedEntry{remediate.NewID(t, result.Key), t, result, result.Current()}
			switch {
			case result.State() == evaluate.Skipped:
			case result.State() == evaluate.ReadFailed:
				violationCount++
			case result.State() == evaluate.NotMatched:
				if notMatched == nil || remediate.CompareIDs(e.id, notMatched.id) < 0 {
					notMatched = new(e)
				}
			case len(result.Matched) > 0:
				for _, object := range result.Matched {
					entries = append(entries, relatedEntry{remediate.NewID(t, object.Key), t, result, object})
				}
			default:
				e.id.Name = cmp.Or(e.id.Name, "-")
				entries = append(entries, e)
			}
		}
		if notMatched != nil && len(entries) == firstIndex {
			entries = append(entries, *notMatched)
		}
	}

	// When several templates address one object, prefer a violation, then an entry with properties, then an exempt one,
	// then the last template.
	rankEntry := func(e relatedEntry) int {
		switch {
		case !e.isCompliant():
			return 0
		case e.hasProperties() && e.isExempt():
			return 1
		case e.hasProperties():
			return 2
		case e.isExempt():
			return 3
		}
		return 4
	}
	slices.SortFunc(entries, func(a, b relatedEntry) int {
		if order := remediate.CompareIDs(a.id, b.id); order != 0 {
			return order
		}
		return cmp.Or(rankEntry(a)-rankEntry(b), b.template.Index-a.template.Index)
	})
	entries = slices.CompactFunc(entries, func(a, b relatedEntry) bool { return a.id == b.id })
	for _, e := range entries {
		if !e.isCompliant() {
			violationCount++
		}
	}
	return entries, violationCount
}

func (e relatedEntry) hasProperties() bool {
	return e.live != nil && !e.template.IsMustNotHave() && len(e.result.Matched) == 0
}

func (e relatedEntry) estimateSize() int {
	return entryOverheadBytes + len(e.template.APIVersion) + len(e.id.Kind) + len(e.id.Namespace) + len(e.id.Name)
}

// truncateEntries selects entries up to maxBytes: violations first, then the objects that the policy created, which
// another agent needs for pruning, then the exempt ones, then the rest.
func truncateEntries(entries []relatedEntry, inventory Inventory, maxBytes int) (kept []relatedEntry, size int) {
	for _, e := range entries {
		size += e.estimateSize()
	}
	if size <= maxBytes {
		return entries, size
	}
	// Reserve an eighth of maxBytes for the diffs of the first violations.
	maxBytes, size = maxBytes-maxBytes/8, 0
	keep := make([]bool, len(entries))
	for _, matches := range []func(relatedEntry) bool{
		func(e relatedEntry) bool { return !e.isCompliant() },
		func(e relatedEntry) bool { return inventory != nil && inventory.CreatedUID(e.id) != "" },
		relatedEntry.isExempt,
		func(relatedEntry) bool { return true },
	} {
		for i, e := range entries {
			if size+e.estimateSize() > maxBytes {
				break
			}
			if !keep[i] && matches(e) {
				keep[i], size = true, size+e.estimateSize()
				kept = append(kept, e)
			}
		}
	}
	slices.SortFunc(kept, func(a, b relatedEntry) int { return remediate.CompareIDs(a.id, b.id) })
	return kept, size
}

func (e relatedEntry) toRelatedObject(inventory Inventory) v1.RelatedObject {
	key := e.template.RedactKey(e.result.Finding, e.id.Key)
	related := v1.RelatedObject{
		Object: v1.ObjectReference{
			APIVersion: e.template.APIVersion, Kind: e.id.Kind, Metadata: v1.ObjectName{Namespace: key.Namespace, Name: key.Name},
		},
		Compliant: string(v1.ToComplianceState(e.isCompliant())),
		Reason:    GetRelatedReason(e.result.State()),
	}
	if e.hasProperties() {
		var created types.UID
		if inventory != nil {
			created = inventory.CreatedUID(e.id)
		}
		// Report the UID of the created object, not of the live one, so that a client can detect a replacement.
		related.Properties = &v1.ObjectProperties{
			CreatedByPolicy: new(created != ""), UID: string(cmp.Or(created, e.live.UID)),
			MatchesAfterDryRun: e.result.State() == evaluate.Matches && e.result.DryRunDone,
		}
	}
	return related
}

// relatedList holds status.relatedObjects and the entries that it was built from.
type relatedList struct {
	objects        []v1.RelatedObject
	entries        []relatedEntry
	omitted        int
	violationCount int
	exemptCount    int
	// diffCache avoids recomputing the diffs of unchanged results.
	diffCache map[*evaluate.Result]diffDetails
}

func (l *relatedList) rebuild(templates []*evaluate.Template, options Options, maxBytes int) {
	allEntries, violationCount := collectEntries(templates)
	entries, size := truncateEntries(allEntries, options.Inventory, maxBytes)
	next := relatedList{entries: entries, omitted: len(allEntries) - len(entries), violationCount: violationCount}
	for _, e := range allEntries {
		if e.isExempt() {
			next.exemptCount++
		}
	}
	for _, e := range entries {
		related := e.toRelatedObject(options.Inventory)
		if result := e.result; result.Proposed != nil && related.Properties != nil && size < maxBytes {
			details, cached := l.diffCache[result]
			if !cached {
				details = buildDiffDetails(e.template, result, options)
			}
			if next.diffCache == nil {
				next.diffCache = map[*evaluate.Result]diffDetails{}
			}
			next.diffCache[result] = details
			size += details.size
			if size <= maxBytes {
				related.Properties.Diff = details.diff
				if !options.NoDifferences {
					related.Differences = details.differences
				}
			}
		}
		next.objects = append(next.objects, related)
	}
	*l = next
}
