package process

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"

	"k8s.io/client-go/rest"
)

// Credentials loads kubeconfigs and detects their rotation. The zero value is ready for use.
// All loading must be done before the first Check.
type Credentials struct {
	initialChecksums map[string]fileChecksum
}

// fileChecksum is zero for a file that cannot be read.
type fileChecksum [sha256.Size]byte

func computeChecksum(path string) fileChecksum {
	content, err := os.ReadFile(path)
	if err != nil {
		return fileChecksum{}
	}

	return sha256.Sum256(content)
}

// Load reads the kubeconfig at path and tracks it and the client certificate file that it names.
// A path that fails to load is tracked too, so that correcting the file restarts the process.
func (c *Credentials) Load(path string) (*rest.Config, error) {
	// Track before loading: a rotation between the two then causes a restart instead of being missed.
	c.trackFile(path)

	config, err := LoadKubeconfig(path)
	if err == nil && config.CertFile != "" {
		c.trackFile(config.CertFile)
	}

	return config, err
}

func (c *Credentials) trackFile(path string) {
	if c.initialChecksums == nil {
		c.initialChecksums = map[string]fileChecksum{}
	}

	if _, tracked := c.initialChecksums[path]; !tracked {
		c.initialChecksums[path] = computeChecksum(path)
	}
}

// Check is a liveness check. It fails while a tracked file differs from its initial checksum, so that the kubelet
// restarts the process with the new credentials.
func (c *Credentials) Check(*http.Request) error {
	for path, initialChecksum := range c.initialChecksums {
		if computeChecksum(path) != initialChecksum {
			return fmt.Errorf("%s has changed since the process started", path)
		}
	}

	return nil
}
