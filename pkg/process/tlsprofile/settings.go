// Package tlsprofile determines the TLS versions and ciphers of the agent's servers.
package tlsprofile

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
)

// Settings restrict a TLS server. The zero value is TLS 1.2 or later with Go's default ciphers.
type Settings struct {
	MinVersion   uint16
	CipherSuites []uint16
}

// Apply copies the settings to config.
func (s Settings) Apply(config *tls.Config) {
	config.MinVersion = tls.VersionTLS12
	if s.MinVersion != 0 {
		config.MinVersion = s.MinVersion
	}

	config.CipherSuites = s.CipherSuites
}

// Parse reads a version and a comma-separated list of ciphers. Every name must be known.
func Parse(log logr.Logger, version, ciphers string) (Settings, error) {
	settings, unknown, err := parseSettings(log, version, ciphers)
	if err == nil && len(unknown) > 0 {
		return Settings{}, newUnknownCiphersError(unknown)
	}

	return settings, err
}

// parseProfile skips unknown ciphers if at least one is known,
// because a cluster's profile lists the ciphers of every TLS library in the cluster.
func parseProfile(log logr.Logger, data map[string]string) (Settings, error) {
	settings, unknown, err := parseSettings(log, data["minTLSVersion"], data["cipherSuites"])
	if err != nil || len(unknown) == 0 {
		return settings, err
	}

	if len(settings.CipherSuites) == 0 {
		return Settings{}, newUnknownCiphersError(unknown)
	}

	log.Info("Skipping unknown TLS cipher suites", "names", unknown)

	return settings, nil
}

func newUnknownCiphersError(names []string) error {
	return fmt.Errorf("unknown TLS cipher suites %q: use IANA names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", names)
}

func parseSettings(log logr.Logger, version, ciphers string) (settings Settings, unknown []string, err error) {
	switch strings.TrimSpace(version) {
	case "VersionTLS10", "TLSv1.0":
		settings.MinVersion = tls.VersionTLS10
	case "VersionTLS11", "TLSv1.1":
		settings.MinVersion = tls.VersionTLS11
	case "VersionTLS12", "TLSv1.2", "":
		settings.MinVersion = tls.VersionTLS12
	case "VersionTLS13", "TLSv1.3":
		// The ciphers of TLS 1.3 cannot be chosen.
		return Settings{MinVersion: tls.VersionTLS13}, nil, nil
	default:
		return Settings{}, nil, fmt.Errorf(
			"unknown TLS version %q: use VersionTLS10 to VersionTLS13, or TLSv1.0 to TLSv1.3", version)
	}

	known := append(tls.CipherSuites(), tls.InsecureCipherSuites()...)

	for name := range strings.SplitSeq(ciphers, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}

		i := slices.IndexFunc(known, func(suite *tls.CipherSuite) bool { return suite.Name == name })
		if i < 0 {
			unknown = append(unknown, name)

			continue
		}

		if known[i].Insecure {
			log.Info("Warning: allowing an insecure TLS cipher suite", "name", name)
		}

		settings.CipherSuites = append(settings.CipherSuites, known[i].ID)
	}

	return settings, unknown, nil
}
