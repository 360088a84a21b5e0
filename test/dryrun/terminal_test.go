package dryrun

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("Control characters in an object are escaped", func(flags string) {
	rule := `musthave, validations: [{expression: "false", messageExpression: "string(object.metadata.annotations.k)"}]`
	policy := buildPolicy("p", "inform", buildTemplate(rule, buildObject("ServiceAccount", "namespace: default", "")))
	account := buildObject("ServiceAccount", `namespace: default, name: a, annotations: {k: "x\e[2K\u009b1G"}`, "")

	output := runDryrun(append(strings.Fields(flags), "-p", writeFile(policy), writeFile(account))...).Output()
	Expect(output).To(ContainSubstring(`x\u001b[2K\u009b1G`))
	Expect(output).NotTo(Or(ContainSubstring("\x1b"), ContainSubstring("\u009b")))
},
	Entry("in text", "--plan"),
	Entry("in JSON", "-o json"),
)
