package rules

import (
	"strings"
	"testing"

	v1 "github.com/policyagent/policy-agent/api/v1"
)

func TestAmplifyingExpressionsExceedCostLimit(t *testing.T) {
	const characters = "object.text.split('')"
	nestedLists := "[dyn([1])]" + strings.Repeat(".map(x, dyn([x, x, x, x]))", 20)
	for _, expression := range []string{
		"['aaaaaaaaaaaaa']" + strings.Repeat(".map(x, x.replace('a', x))", 3) + ".size() > 0",
		"object.text.replace('', object.text) == '' || true",
		characters + ".map(x, x.replace('a', object.text)).size() > 0",
		characters + ".join(object.text) != ''",
		characters + ".map(x, object.text).join() != ''",
		"'%s'.format([" + characters + ".map(x, object.text)]) != ''",
		characters + ".map(x, '%s'.format([object.text])).size() > 0",
		"'%.999999999f'.format([1.0]) != ''",
		"object.text.replace('a', object.text.substring(0, 300)).split('').size() > 0",
		"object.text.replace('a', object.text.substring(0, 300)).findAll('').size() > 0",
		"[[1]]" + strings.Repeat(".map(x, x + x)", 40) + ".size() > 0",
		"[object.text]" + strings.Repeat(".map(x, dyn(x + x))", 13) + ".size() > 0",
		nestedLists + ".flatten(30).size() > 0",
		nestedLists + ".all(x, x == x)",
		"quantity('1e999999999').add(1).isInteger()",
	} {
		failures := checkValidations(t, "", v1.Validation{Expression: expression})
		if len(failures) != 1 || !failures[0].Unevaluated || !strings.Contains(failures[0].StaticMessage, "cost limit exceeded") {
			t.Errorf("%s: got %+v, expected the cost limit error", expression, failures)
		}
	}
}

func TestSizeLimitsPreserveResults(t *testing.T) {
	for _, expression := range []string{
		"object.text.replace('a', 'bb').size() == 18000 && object.text.replace('a', object.text, 1).size() == 17999",
		"object.word.split('i') == ['pr', 'vate'] && ['a', 'b'].join('-') == 'a-b' && ['a', 'b'].join() != 'a'",
		"'%s %.1f'.format([object.word, 1.5]) == 'private 1.5' && object.word.findAll('[ae]') == ['a', 'e']",
		"object.word.findAll(object.word, 1).size() == 1 && object.word.indexOf('i') == 2 && [3, 1].indexOf(1) == 1",
		"[[2], [1]].flatten().sort() == [1, 2] && [1, 2].sortBy(x, -x) == [2, 1] && [1, 2].sum() == 3",
		"'word' in object && object.word in ['private'] && object.word in [object.word] && object != null",
		"quantity('1e3') == quantity('1k') && object.?missing == optional.none() && sets.contains([1, 2], [1])",
		"object.text.split('').map(x, x + x).size() == 9000",
	} {
		if failures := checkValidations(t, "", v1.Validation{Expression: expression}); len(failures) > 0 {
			t.Errorf("%s: got %+v, expected no failure", expression, failures)
		}
	}
}
