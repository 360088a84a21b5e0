// Package manifests reads Kubernetes objects from files, and serves them as a cluster would.
package manifests

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

const (
	// MaxBytes is the maximum total size of the files in one Read.
	MaxBytes = 256 << 20
	// Stdin is the path that selects standard input.
	Stdin = "-"
)

var (
	// ErrTooLarge is returned for input larger than MaxBytes. It aborts Read.
	ErrTooLarge = fmt.Errorf("the input is larger than the limit of %d MiB", MaxBytes>>20)
	// ErrNotAnObject is returned for valid YAML that has neither apiVersion nor kind.
	ErrNotAnObject = errors.New("not a Kubernetes object: it has no apiVersion and no kind")

	errNotRegularFile = errors.New("not a regular file")
)

// Position is the location of a document. Index and Line start at 1, and are 0 for the file as a whole.
type Position struct {
	File string `json:"file"`
	// Index does not count empty documents.
	Index int `json:"document,omitempty"`
	Line  int `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Index == 0 {
		return p.File
	}
	return fmt.Sprintf("%s, document %d", p.File, p.Index)
}

// Document is one object of a file. The items of a list share its position.
type Document struct {
	Position
	Object *objects.Object
}

// Error is an error in a file or in one of its documents.
type Error struct {
	Position
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Position, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Options configures Read.
type Options struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Recursive also reads subdirectories, except hidden ones.
	Recursive bool
	// Warn, if set, is called for each skipped directory and each empty file.
	Warn func(string)
}

// Read returns the objects in paths, in order, and the errors that it skipped. A path is a file, Stdin, or a
// directory, of which the .yaml, .yml and .json files are read. A file that is listed twice is read once.
func Read(paths []string, options Options) ([]Document, []*Error) {
	r := fileReader{options: options, remainingBytes: MaxBytes, visited: sets.Set[string]{}}
	for _, path := range paths {
		r.readPath(path)
	}
	return decodeDocuments(r.rawDocuments)
}

// ReadText returns the UTF-8 text of a file that does not contain objects.
func ReadText(path string) ([]byte, error) {
	data, err := (&fileReader{remainingBytes: MaxBytes}).loadFile(path)
	if err == nil {
		data, err = decodeText(data)
	}
	if err != nil {
		return nil, &Error{Position{File: path}, err}
	}
	return data, nil
}

type fileReader struct {
	options        Options
	remainingBytes int64 // negative once MaxBytes is exceeded
	visited        sets.Set[string]
	rawDocuments   []rawDocument
}

func (r *fileReader) readPath(path string) {
	if path != Stdin && isDirectory(path) {
		r.readDirectory(path)
	} else {
		r.readFile(path)
	}
}

// isDirectory follows symbolic links.
func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (r *fileReader) readDirectory(path string) {
	if r.markVisited(path) {
		return
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		r.recordError(path, err)
	}
	for _, entry := range entries {
		switch name := filepath.Join(path, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."): // These belong to editors, linters, git and macOS.
		case !isDirectory(name):
			if isManifest(name) {
				r.readRegularFile(name)
			}
		case r.options.Recursive:
			r.readDirectory(name)
		default:
			r.warn(fmt.Sprintf("skipping directory %q: pass --recursive to read it", name))
		}
	}
}

// readRegularFile rejects a FIFO or device, which may block indefinitely. One that is named directly is read, for process substitution.
func (r *fileReader) readRegularFile(path string) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		r.recordError(path, errNotRegularFile)
		return
	}
	r.readFile(path)
}

// markVisited records path, and reports whether it was already visited, directly or through a symbolic link.
func (r *fileReader) markVisited(path string) bool {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path, _ = filepath.Abs(target)
	}
	wasVisited := r.visited.Has(path)
	r.visited.Insert(path)
	return wasVisited
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func (r *fileReader) readFile(path string) {
	if r.remainingBytes < 0 || r.markVisited(path) {
		return
	}
	data, err := r.loadFile(path)
	if path == Stdin {
		path = "stdin"
	} else if err == nil && len(data) == 0 {
		r.warn(path + ": the file is empty")
	}
	if err != nil {
		r.recordError(path, err)
		return
	}
	r.rawDocuments = append(r.rawDocuments, splitDocuments(path, data)...)
}

func (r *fileReader) loadFile(path string) ([]byte, error) {
	input := r.options.Stdin
	if path != Stdin || input == nil {
		file, err := os.Open(path)
		if err != nil {
			return nil, unwrapPathError(err)
		}
		defer func() { _ = file.Close() }()
		if info, err := file.Stat(); err == nil && info.Size() > r.remainingBytes {
			return nil, r.abortTooLarge()
		}
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, r.remainingBytes+1))
	r.remainingBytes -= int64(len(data))
	if r.remainingBytes < 0 {
		return nil, r.abortTooLarge()
	}
	return data, unwrapPathError(err)
}

// abortTooLarge discards the documents read so far, so that no time is spent decoding them.
func (r *fileReader) abortTooLarge() error {
	r.remainingBytes, r.rawDocuments = -1, nil
	return ErrTooLarge
}

func (r *fileReader) warn(warning string) {
	if r.options.Warn != nil {
		r.options.Warn(warning)
	}
}

func (r *fileReader) recordError(path string, err error) {
	r.rawDocuments = append(r.rawDocuments, rawDocument{file: path, err: unwrapPathError(err)})
}

func unwrapPathError(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
