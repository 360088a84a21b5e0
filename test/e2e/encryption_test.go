package e2e

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	policyv1 "github.com/policyagent/policy-agent/api/v1"
)

var iv = bytes.Repeat([]byte{2}, aes.BlockSize)

func encodeBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func newAESKey(letter string) string { return strings.Repeat(letter, 32) }

// encryptValue encrypts text with key as the hub's protect function does: AES-CBC with PKCS #7 padding.
func encryptValue(key, text string) string {
	block, err := aes.NewCipher([]byte(key))
	Expect(err).NotTo(HaveOccurred())
	padding := aes.BlockSize - len(text)%aes.BlockSize
	data := append([]byte(text), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCBCEncrypter(block, iv).CryptBlocks(data, data)
	return "$ocm_encrypted:" + encodeBase64(string(data))
}

func (b policyBuilder) withEncryptionIV() policyBuilder {
	return b.withAnnotation(policyv1.EncryptionIVAnnotation, encodeBase64(string(iv)))
}

// setEncryptionKeys writes the policy-encryption-key Secret, and deletes it after the spec.
func (f *fixture) setEncryptionKeys(key, previousKey string) {
	ref := f.cluster.ApplyIn(f.policyNamespace, newManifest("v1", "Secret", "name: policy-encryption-key",
		"data: "+formatFlowMap("key: '"+encodeBase64(key)+"'", "previousKey: '"+encodeBase64(previousKey)+"'")))
	DeferCleanup(f.cluster.Delete, ref)
}

var _ = Describe("Encrypted values", func() {
	It("are read across a key rotation", func() {
		sharedFixture.setEncryptionKeys(newAESKey("a"), "")
		p := newTemplatePolicy(encryptValue(newAESKey("a"), "first")).withEncryptionIV().apply().waitUntilCompliant()
		Expect(getCopiedValue()).To(Equal("first"))

		By("reading with the previous key")
		sharedFixture.setEncryptionKeys(newAESKey("b"), newAESKey("a"))
		p.updateSpec(newTemplatePolicy(encryptValue(newAESKey("a"), "second")).withEncryptionIV())
		Eventually(getCopiedValue).Should(Equal("second"))

		By("waiting for a key that arrives after the policy")
		p.updateSpec(newTemplatePolicy(encryptValue(newAESKey("c"), "third")).withEncryptionIV()).
			waitForViolation(templateError, "invalid PCKS7 padding")
		Expect(getCopiedValue()).To(Equal("second"))
		sharedFixture.setEncryptionKeys(newAESKey("c"), newAESKey("b"))
		Eventually(getCopiedValue).Should(Equal("third"))
	})

	It("wait for the Secret, and can be a function's argument", func() {
		p := newTemplatePolicy(`{{ "`+encryptValue(newAESKey("a"), "lowercase")+`" | upper }}`).withEncryptionIV().apply().
			waitForViolation("Template encryption configuration error",
				"failed to get the encryption key from Secret "+sharedFixture.policyNamespace+"/policy-encryption-key")
		sharedFixture.setEncryptionKeys(newAESKey("a"), "")
		p.waitUntilCompliant()
		Expect(getCopiedValue()).To(Equal("LOWERCASE"))
	})

	It("are a violation when they are not whole blocks", func() {
		sharedFixture.setEncryptionKeys(newAESKey("a"), "")
		newTemplatePolicy("$ocm_encrypted:YWJj").withEncryptionIV().apply().
			waitForViolation(templateError, "decryption of $ocm_encrypted:YWJj failed")
	})
})
