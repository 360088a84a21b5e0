package report

import (
	"encoding/json"
	"math"
	"slices"
)

const (
	// maxPolicyBytes is etcd's limit of 1.5 MiB, less the space for managedFields and a full history with worst-case escaping.
	maxPolicyBytes = 1_280_000
	maxStatusBytes = 768 << 10
	minStatusBytes = 16 << 10

	// resultOverheadBytes is the size of a template's status entry without its reason and message.
	resultOverheadBytes = 170
	minMessageBytes     = 256
)

// Unlimited is the Options.MaxBytes for a status that is never stored.
const Unlimited = math.MaxInt32

// ComputeStatusSizeLimit returns the bytes for compliancyDetails and relatedObjects when spec and metadata take policySize bytes.
func ComputeStatusSizeLimit(policySize int) int {
	return min(max(maxPolicyBytes-policySize, minStatusBytes), maxStatusBytes)
}

// measureJSON returns the length of value's JSON encoding, in which one escaped character can take six bytes.
func measureJSON(value any) int {
	encoded, _ := json.Marshal(value)
	return len(encoded)
}

func (r templateResult) estimateSize() int {
	return resultOverheadBytes + len(r.reason) + measureJSON(r.message)
}

// truncateResults shortens the longest messages until results take at most maxBytes. If that is not enough, it omits
// results, compliant ones first, and appends a result that counts the omitted ones.
func truncateResults(results []templateResult, counts templateCounts, maxBytes int) (truncated []templateResult, size int) {
	truncated = slices.Clone(results)
	for limit := maxBytes; ; limit /= 2 {
		size = 0
		for i := range truncated {
			if !truncated[i].hasDeletionReason() { // That message is short, and ends with the digest.
				truncated[i].message = counts.get(i).Truncate(truncated[i].message, max(limit, minMessageBytes))
			}
			size += truncated[i].estimateSize()
		}
		if size <= maxBytes {
			return truncated, size
		}
		if limit <= minMessageBytes {
			break
		}
	}

	keep := make([]bool, len(truncated))
	size = resultOverheadBytes + minMessageBytes
	for i, r := range truncated {
		if r.hasDeletionReason() {
			keep[i], size = true, size+r.estimateSize()
		}
	}
	for _, compliant := range []bool{false, true} {
		for i, r := range truncated {
			if !keep[i] && r.compliant == compliant && size+r.estimateSize() <= maxBytes {
				keep[i], size = true, size+r.estimateSize()
			}
		}
	}
	kept, violations := truncated[:0], 0
	for i, r := range truncated {
		if keep[i] {
			kept = append(kept, r)
		} else if !r.compliant {
			violations++
		}
	}
	return append(kept, newOmittedResult(len(results)-len(kept), violations)), size
}
