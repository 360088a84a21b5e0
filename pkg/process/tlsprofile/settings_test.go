package tlsprofile

import (
	"crypto/tls"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
)

func TestFlagsAndProfile(t *testing.T) {
	const gcm, rc4 = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_RSA_WITH_RC4_128_SHA"

	onlyGCM := Settings{tls.VersionTLS12, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}}

	for name, c := range map[string]struct {
		version, ciphers string
		expected         Settings
		// The expected substring of each parser's error; empty if it succeeds.
		flagsError, profileError string
	}{
		"nothing":          {expected: Settings{MinVersion: tls.VersionTLS12}},
		"long name":        {version: "VersionTLS10", expected: Settings{MinVersion: tls.VersionTLS10}},
		"short name":       {version: "TLSv1.1", expected: Settings{MinVersion: tls.VersionTLS11}},
		"1.3 has no list":  {version: "TLSv1.3", ciphers: "bogus," + gcm, expected: Settings{MinVersion: tls.VersionTLS13}},
		"spaces and gaps":  {version: "VersionTLS12\n", ciphers: " " + gcm + ", ,", expected: onlyGCM},
		"insecure cipher":  {ciphers: rc4, expected: Settings{tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_RC4_128_SHA}}},
		"one unknown":      {ciphers: "bogus," + gcm, expected: onlyGCM, flagsError: "bogus"},
		"all unknown":      {version: "TLSv1.0", ciphers: "bogus", flagsError: "bogus", profileError: "bogus"},
		"unknown version ": {version: "1.2", ciphers: gcm, flagsError: `"1.2"`, profileError: `"1.2"`},
	} {
		t.Run(name, func(t *testing.T) {
			expectResult := func(actual Settings, err error, expectedError string) {
				g := NewWithT(t)

				if expectedError == "" {
					g.Expect(actual, err).To(Equal(c.expected))
				} else {
					g.Expect(err).To(MatchError(ContainSubstring(expectedError)))
					g.Expect(actual).To(BeZero())
				}
			}

			actual, err := Parse(logr.Discard(), c.version, c.ciphers)
			expectResult(actual, err, c.flagsError)

			actual, err = parseProfile(logr.Discard(), map[string]string{"minTLSVersion": c.version, "cipherSuites": c.ciphers})
			expectResult(actual, err, c.profileError)
		})
	}
}
