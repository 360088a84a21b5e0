//go:build unix

package manifests

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestReadRejectsFIFOInDirectory(t *testing.T) {
	g, directory := NewWithT(t), t.TempDir()
	g.Expect(syscall.Mkfifo(filepath.Join(directory, "a.yaml"), 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(directory, "b.yaml"), []byte(buildConfigMap("b")), 0o600)).To(Succeed())

	documents, errs := Read([]string{directory}, Options{})
	g.Expect(getNames(documents)).To(Equal([]string{"b"}))
	g.Expect(errs).To(ConsistOf(MatchError(errNotRegularFile)))
}
