package cel

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A tainted input of a validation", func() {
	const (
		value       = "madeupvalue7391"
		secretValue = `'{{ fromSecret "$NS" "login" "password" | base64dec }}'`
	)
	writeObject := func(definition string) {
		GinkgoHelper()
		sharedAgent.applyPolicy("remediationAction: enforce, object-templates: [{complianceType: musthave, objectDefinition: " +
			definition + "}]").waitForState("Compliant")
	}
	// installPolicy installs a policy whose only validation fails, and prints data.
	installPolicy := func(data, policySpec, bindingSpec string) {
		GinkgoHelper()
		installManifests(buildAdmissionPolicy("$NS", policySpec+buildWidgetConstraints("v1", "CREATE")+
			`, validations: [{expression: "false", message: fixed, messageExpression: "'found ' + `+data+`"}]`,
			bindingSpec+"validationActions: [Audit]"))
	}
	expectFixedMessage := func(validation string) {
		GinkgoHelper()
		sharedAgent.applyPolicy(buildValidatedTemplate(anyWidget, validation)).
			waitForMessage(And(ContainSubstring(": fixed"), Not(ContainSubstring(value))))
	}
	expectRedactedReport := func() {
		GinkgoHelper()
		for _, format := range []string{"text", "json"} {
			output, _ := runAdmissionCommand("", "--live", "-o", format)
			Expect(output).To(And(ContainSubstring("fixed"), Not(ContainSubstring(value))))
		}
		output, _ := runAdmissionCommand("", "--live", "--show-secrets")
		Expect(output).To(ContainSubstring("found " + value))
	}
	BeforeEach(func() {
		createObject("{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: $NS}, stringData: {password: " + value + "}}")
	})

	It("is not printed if it is a param", func() {
		createObject(buildWidget("a", ""))
		writeObject(buildConfigMap(secretValue, "password: "+secretValue, "labels: {param: tainted}"))
		installPolicy("params.data.password", "paramKind: {apiVersion: v1, kind: ConfigMap}, ",
			"paramRef: {selector: {matchLabels: {param: tainted}}, parameterNotFoundAction: Deny}, ")
		expectFixedMessage("{binding: $NS}")
		expectRedactedReport()
	})

	It("is not printed if it is the Namespace", func() {
		const data = "namespaceObject.metadata.annotations.password"
		createObject(buildWidget("a", ""))
		writeObject("{apiVersion: v1, kind: Namespace, metadata: {name: $NS, annotations: {password: " + secretValue + "}}}")
		installPolicy(data, "", "")
		expectFixedMessage("{binding: $NS}")
		expectFixedMessage(`{expression: "false", message: fixed, messageExpression: "'found ' + ` + data + `"}`)
		expectRedactedReport()
	})

	It("is not printed if it is the object", func() {
		writeObject(buildWidget(secretValue, "mode: "+secretValue))
		installPolicy("object.spec.mode", "", "")
		expectFixedMessage("{binding: $NS}")
		expectRedactedReport()
	})
})
