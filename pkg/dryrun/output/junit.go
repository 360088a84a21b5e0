package output

import (
	"cmp"
	"encoding/xml"
	"strings"

	"github.com/policyagent/policy-agent/pkg/dryrun"
)

type testCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type testSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	testCounts
	Suite testSuite `xml:"testsuite"`
}

type testSuite struct {
	Name string `xml:"name,attr"`
	testCounts
	Cases []testCase `xml:"testcase"`
}

type testCase struct {
	Name      string      `xml:"name,attr"`
	ClassName string      `xml:"classname,attr"`
	File      string      `xml:"file,attr,omitempty"`
	Failure   *testDetail `xml:"failure"`
	Error     *testDetail `xml:"error"`
	Skipped   *testDetail `xml:"skipped"`
	Output    string      `xml:"system-out,omitempty"`
}

type testDetail struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// FormatJUnit returns JUnit XML with a test case for each policy and each file error. isPassing selects the policies that pass.
func FormatJUnit(report *dryrun.Report, isPassing func(*dryrun.Result) bool) ([]byte, error) {
	suite := testSuite{Name: "policy-agent dryrun"}
	for _, result := range report.Policies {
		c := testCase{Name: result.Title(), ClassName: result.File, File: result.File}
		p := &printer{Diffs: true, Messages: true}
		p.printSections(result)
		switch {
		case result.State == dryrun.NotEvaluated:
			c.Skipped = &testDetail{Message: "the agent does not evaluate this kind"}
			suite.Skipped++
		case result.State == dryrun.Failed:
			c.Error = &testDetail{result.Error.Error(), p.String()}
			suite.Errors++
		case !isPassing(result):
			c.Failure = &testDetail{strings.Join(result.Messages, "\n"), p.String()}
			suite.Failures++
		default:
			c.Output = p.String()
		}
		suite.Cases = append(suite.Cases, c)
	}
	for _, runErr := range report.Errors {
		suite.Cases = append(suite.Cases, testCase{
			Name: cmp.Or(runErr.String(), string(runErr.Stage)), ClassName: runErr.File, File: runErr.File,
			Error: &testDetail{Message: runErr.Error()},
		})
		suite.Errors++
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(testSuites{testCounts: suite.testCounts, Suite: suite}, "", "  ")
	return []byte(xml.Header + string(text) + "\n"), err
}
