package render

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/policyagent/policy-agent/pkg/kube/yamlsize"
)

// getCostCheck returns the check to run before a call to the function name, or nil if the size of the arguments bounds its cost.
func getCostCheck(name string) func(*run, arguments, valueSize) {
	newFixedCost := func(steps int) func(*run, arguments, valueSize) {
		return func(r *run, _ arguments, _ valueSize) { r.consumeSteps(steps) }
	}
	switch name {
	case "repeat":
		return func(r *run, a arguments, _ valueSize) {
			r.checkValueSize(multiplySaturating(a.getInt(0), len(a.getString(1))))
		}
	case "indent", "nindent":
		return func(r *run, a arguments, _ valueSize) {
			r.checkValueSize(multiplySaturating(a.getInt(0), 1+strings.Count(a.getString(1), "\n")))
		}
	case "replace":
		return func(r *run, a arguments, _ valueSize) {
			matches := strings.Count(a.getString(2), a.getString(0))
			r.consumeSteps(matches)
			r.checkValueSize(multiplySaturating(matches, len(a.getString(1))))
		}
	case "wrapWith":
		return func(r *run, a arguments, _ valueSize) {
			r.checkValueSize(multiplySaturating(2*len(a.getString(2))/max(a.getInt(0), 1), len(a.getString(1))))
		}
	case "join":
		return func(r *run, a arguments, s valueSize) {
			r.checkValueSize(multiplySaturating(s.nodes-2, len(a.getString(0))))
		}
	case "split", "splitn", "splitList":
		return func(r *run, a arguments, _ valueSize) {
			partCount := strings.Count(a.getString(len(a)-1), a.getString(0))
			if name == "splitn" && a.getInt(1) > 0 {
				partCount = min(partCount, a.getInt(1))
			}
			r.checkValueSize(multiplySaturating(partCount, 3*slotBytes))
		}
	case "trimAll", "trimall":
		return func(r *run, a arguments, _ valueSize) {
			r.consumeSteps(multiplySaturating(len(a.getString(0))/copyRate, len(a.getString(1))))
		}
	case "printf":
		return checkFormatCost
	case "until", "untilStep", "seq":
		return func(r *run, a arguments, _ valueSize) { checkSequenceCost(r, name, a) }
	case "randAlpha", "randAlphaNum", "randAscii", "randNumeric", "randBytes":
		return func(r *run, a arguments, _ valueSize) { r.consumeSteps(multiplySaturating(a.getInt(0), callSteps)) }
	case "concat", "keys":
		return func(r *run, a arguments, _ valueSize) {
			bytes := 0
			for _, arg := range a {
				bytes += computeShallowSize(arg)
				r.checkValueSize(bytes)
			}
		}
	case "chunk":
		return func(r *run, a arguments, _ valueSize) { r.chargeValue(computeShallowSize(a[1]), scanRate) }
	case "dict": // dict formats its keys as strings.
		return func(r *run, a arguments, _ valueSize) {
			for i := 0; i < len(a); i += 2 {
				r.chargeValue(r.measureValue(a[i].Interface()).bytes, copyRate)
			}
		}
	case "slice": // slice formats a non-numeric index as a string.
		return func(r *run, a arguments, _ valueSize) {
			for _, index := range a[1:] {
				r.measureValue(index.Interface())
			}
		}
	case "set":
		return func(r *run, a arguments, _ valueSize) { r.chargeValue(3*slotBytes+len(a.getString(1)), copyRate) }
	case "merge", "mergeOverwrite":
		return checkMergeCost
	case "uniq":
		return func(r *run, a arguments, s valueSize) {
			r.consumeSteps(multiplySaturating(computeShallowSize(a[0])/slotBytes/4, s.nodes+s.bytes/copyRate))
		}
	case "without":
		return func(r *run, a arguments, s valueSize) {
			r.consumeSteps(multiplySaturating(len(a)-1, s.nodes+s.bytes/copyRate))
		}
	case "deepCopy", "sortAlpha", "toStrings":
		return func(r *run, _ arguments, s valueSize) {
			r.consumeSteps(multiplySaturating(s.nodes, 2*callSteps))
			r.chargeAllocation(s.bytes + multiplySaturating(s.nodes, valueNodeBytes))
		}
	case "toYaml":
		return func(r *run, a arguments, s valueSize) {
			r.consumeSteps(multiplySaturating(s.nodes, 2*callSteps))
			r.reserveMemory(multiplySaturating(s.nodes, yamlEventBytes))
			checkEncodedSize(r, a, measureYAMLEscapes)
		}
	case "toJson", "toRawJson", "toPrettyJson", "quote", "html", "js", "urlquery":
		return func(r *run, a arguments, _ valueSize) { checkEncodedSize(r, a, measureEscapes) }
	case "fromJson", "fromYaml":
		return func(r *run, a arguments, _ valueSize) { checkDecodingCost(r, a.getString(0), name == "fromYaml") }
	case "regexMatch", "regexFind", "regexFindAll", "regexSplit", "regexReplaceAll", "regexReplaceAllLiteral":
		return func(r *run, a arguments, _ valueSize) { checkRegexpCost(r, name, a) }
	case "semver", "semverCompare":
		return func(r *run, _ arguments, s valueSize) {
			r.consumeSteps(multiplySaturating(s.bytes, callSteps))
			r.reserveMemory(multiplySaturating(s.bytes, parsedByteCost))
		}
	case "addf", "subf", "mulf", "divf": // Exact decimals grow with each operand.
		return func(r *run, a arguments, _ valueSize) { r.consumeSteps(multiplySaturating(len(a), len(a)*callSteps)) }
	case "dateInZone", "date_in_zone", "htmlDateInZone":
		return newFixedCost(1000)
	case "getHostByName":
		return newFixedCost(100_000)
	case "bcrypt", "htpasswd":
		return newFixedCost(1_000_000)
	case "derivePassword", "genCA", "genSelfSignedCert":
		return newFixedCost(2_500_000)
	case "genSignedCert", "genCAWithKey", "genSelfSignedCertWithKey", "genSignedCertWithKey", "buildCustomCert":
		// The cost of key operations is superlinear in the key length.
		return func(r *run, _ arguments, s valueSize) {
			r.consumeSteps(2_000_000 + multiplySaturating(s.bytes/100, s.bytes))
		}
	case "genPrivateKey":
		return func(r *run, a arguments, _ valueSize) {
			if kind := a.getString(0); kind == "ecdsa" || kind == "ed25519" {
				r.consumeSteps(10_000)
			} else {
				r.consumeSteps(12_000_000)
			}
		}
	}
	return nil
}

// parsedByteCost is the memory that one byte of a regular expression or version constraint may need when parsed.
const parsedByteCost = 256

// checkEncodedSize aborts if the arguments would exceed maxValueBytes after escaping.
func checkEncodedSize(r *run, a arguments, measureEscaping func(text string, depth int) int) {
	s := valueSize{measureEscaping: measureEscaping}
	for _, arg := range a {
		if err := s.addValue(arg.Interface(), 0, maxValueBytes); err != nil {
			r.abort(err)
		}
	}
	r.reserveMemory(s.bytes)
}

// measureEscapes returns an upper bound on the bytes that escapes such as \u003c add to text.
func measureEscapes(text string, _ int) (bytes int) {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || strings.IndexByte(`"'\<>&=`, c) >= 0 {
			bytes += len(`\u0000`) - 1
		}
	}
	return bytes
}

// measureYAMLEscapes also counts the indentation of each line of a block scalar.
func measureYAMLEscapes(text string, depth int) int {
	lineCount := strings.Count(text, "\n") + strings.Count(text, "\u2028") + strings.Count(text, "\u2029")
	return measureEscapes(text, depth) + multiplySaturating(lineCount, 2*depth)
}

var formatVerb = compileLazily(`%[^a-zA-Z%]*`)

// checkFormatCost accounts for field widths, which pad every item of a list, and for arguments reused by explicit index.
func checkFormatCost(r *run, a arguments, total valueSize) {
	format := a.getString(0)
	r.reserveMemory(total.bytes * len("0x00 ")) // The longest expansion of one byte.
	if !strings.ContainsAny(format, "0123456789*") {
		return
	}
	const maxWidth = 10_000_000 // fmt stops parsing a width that exceeds one million.
	starWidth, leafCount := 0, total.nodes-len(a)+1
	for _, arg := range a[1:] {
		if n := arg.Elem(); n.CanInt() {
			starWidth = max(starWidth, int(min(max(n.Int(), -n.Int()), maxWidth)))
		} else if n.CanUint() {
			starWidth = max(starWidth, int(min(n.Uint(), maxWidth)))
		}
	}
	r.consumeSteps(len(format))
	bytes := 0
	for _, verb := range formatVerb().FindAllString(format, -1) {
		padding, number := multiplySaturating(strings.Count(verb, "*"), starWidth), 0
		for _, c := range verb + " " {
			if '0' <= c && c <= '9' {
				number = min(10*number+int(c-'0'), maxWidth)
			} else {
				padding, number = min(padding+number, maxValueBytes+1), 0
			}
		}
		bytes += multiplySaturating(padding, leafCount)
		if strings.Contains(verb, "[") {
			bytes += total.bytes - len(format)
		}
		r.checkValueSize(bytes)
	}
}

func checkSequenceCost(r *run, name string, a arguments) {
	start, stop, step := 0.0, 0.0, 1.0
	getArgument := func(i int) float64 { return float64(a[i].Int()) }
	switch {
	case name == "untilStep":
		start, stop, step = getArgument(0), getArgument(1), getArgument(2)
	case len(a) == 1:
		stop = getArgument(0)
	case len(a) == 2:
		start, stop = getArgument(0), getArgument(1)
	case len(a) == 3:
		start, step, stop = getArgument(0), getArgument(1), getArgument(2)
	}
	if step == 0 || len(a) == 3 && (stop-start)*step < 0 {
		return
	}
	// Near the bounds of int, sprig's loop counter overflows and the loop does not terminate.
	count := max((stop-start)/step, (start-stop)/step)
	if max(start, -start, stop, -stop, step, -step) > 1<<53 || count > maxValueBytes/slotBytes {
		r.abort(newValueSizeError())
	}
	r.consumeSteps(int(count))
}

// checkMergeCost replaces the source arguments with deep copies. The merge library
// recurses infinitely if a source map is also a destination map.
func checkMergeCost(r *run, a arguments, _ valueSize) {
	for _, source := range a[1:] {
		s := r.measureValue(source.Interface())
		r.consumeSteps(multiplySaturating(s.nodes, callSteps))
		r.chargeAllocation(multiplySaturating(s.nodes, valueNodeBytes))
		source.Set(reflect.ValueOf(copyValue(source.Interface())))
	}
}

func checkDecodingCost(r *run, text string, isYAML bool) {
	nodes := countNodes(text)
	if nodes > maxNodes {
		r.abort(newNodeCountError())
	}
	r.consumeSteps(nodes * callSteps)
	r.chargeAllocation(len(text) + nodes*valueNodeBytes/2)
	if !isYAML {
		return
	}
	r.reserveMemory(nodes * yamlNodeBytes)
	var root yaml.Node
	if yaml.Unmarshal([]byte(text), &root) != nil {
		return // The template function returns this error itself.
	}
	expanded := yamlsize.MeasureTree(&root)
	if err := checkExpandedSize(expanded); err != nil {
		r.abort(err)
	}
	r.chargeAllocation(expanded.ScalarBytes + max(expanded.NodeCount-nodes, 0)*valueNodeBytes)
	chargeKeyComparisons(r, &root)
}

// chargeKeyComparisons charges for the YAML library's pairwise comparison of map keys, once for each alias to the map.
func chargeKeyComparisons(r *run, node *yaml.Node) {
	r.consumeSteps(callSteps)
	if node.Alias != nil {
		chargeKeyComparisons(r, node.Alias)
	}
	if node.Kind == yaml.MappingNode {
		r.consumeSteps(multiplySaturating(len(node.Content)/32, len(node.Content)))
		// The library also allocates an error for each pair of duplicate keys.
		seen, errorBytes := map[string]int{}, 0
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i].Value
			errorBytes += multiplySaturating(seen[key], 64+len(key))
			seen[key]++
			r.checkValueSize(errorBytes)
		}
	}
	for _, child := range node.Content {
		chargeKeyComparisons(r, child)
	}
}
