// Package architecture_test enforces the import direction between the project's package groups.
package architecture_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const modulePath = "github.com/policyagent/policy-agent"

// layers lists the package groups from top to bottom. A group is a directory and its subdirectories.
// A package may import its own group and the groups of later layers. Groups in one layer may not import each other.
var layers = [][]string{
	{"test"},
	{"."},
	{"pkg/cli"},
	{"controllers"},
	{"pkg/dryrun"},
	{"pkg/configpolicy"},
	{"pkg/operatorpolicy"},
	{"pkg/fleet"},
	{"pkg/enforcement"},
	{"pkg/compliance"},
	{"pkg/cel"},
	{"pkg/template"},
	{"pkg/reconciler"},
	{"pkg/kube"},
	{"pkg/process", "pkg/metrics"},
	{"api", "deploy"},
}

// leafPackages import no package of the project, so any group may import them.
var leafPackages = []string{"pkg/kube/apierror", "pkg/reconciler/backoff"}

// findGroup returns the group that contains directory and its index in layers, or -1 if no group does.
func findGroup(directory string) (group string, layerIndex int) {
	for index, groups := range layers {
		for _, candidate := range groups {
			if directory == candidate || strings.HasPrefix(directory, candidate+"/") {
				return candidate, index
			}
		}
	}
	return "", -1
}

// checkImport returns an error unless the package in the directory importer may import the one in imported.
func checkImport(importer, imported string) error {
	importerGroup, importerIndex := findGroup(importer)
	importedGroup, importedIndex := findGroup(imported)
	switch {
	case importerIndex < 0:
		return fmt.Errorf("%s is in no group of layers", importer)
	case importedIndex < 0:
		return fmt.Errorf("%s is in no group of layers", imported)
	case slices.Contains(leafPackages, importer):
		return fmt.Errorf("imports %s, but %s is in leafPackages", imported, importer)
	case importerGroup == "." && importedGroup != "pkg/cli":
		return fmt.Errorf("the main package imports %s, expected only pkg/cli", imported)
	case importerGroup != importedGroup && importedIndex <= importerIndex && !slices.Contains(leafPackages, imported):
		return fmt.Errorf("imports %s, but %s is not below %s in layers", imported, importedGroup, importerGroup)
	}
	return nil
}

// listSourceFiles returns the Go files in project for all build tags. It omits _test.go files,
// which may import test/testenv or a higher group to build their inputs.
func listSourceFiles(project fs.FS) ([]string, error) {
	var files []string
	err := fs.WalkDir(project, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isHidden := file != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (isHidden || entry.Name() == "testdata" || slices.Contains([]string{"bin", "dist", "vendor"}, file)) {
			return fs.SkipDir
		}
		if strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go") {
			files = append(files, file)
		}
		return nil
	})
	return files, err
}

// listProjectImports returns the directories of the project's packages that file imports.
func listProjectImports(project fs.FS, file string) ([]string, error) {
	source, err := fs.ReadFile(project, file)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.ParseFile(token.NewFileSet(), file, source, parser.ImportsOnly)
	if err != nil {
		return nil, err
	}
	var directories []string
	for _, spec := range parsed.Imports {
		importPath, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			return nil, err
		}
		if directory, isInProject := strings.CutPrefix(importPath, modulePath+"/"); isInProject {
			directories = append(directories, directory)
		}
	}
	return directories, nil
}

func TestPackagesImportOnlyLowerGroups(t *testing.T) {
	project := os.DirFS("../..")
	files, err := listSourceFiles(project)
	if err != nil {
		t.Fatal(err)
	}
	importCount := 0
	for _, file := range files {
		directories, err := listProjectImports(project, file)
		if err != nil {
			t.Fatal(err)
		}
		importCount += len(directories)
		for _, imported := range directories {
			if err := checkImport(path.Dir(file), imported); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
	if importCount == 0 {
		t.Errorf("none of %d files imports a package of %s", len(files), modulePath)
	}
}

func TestCheckImport(t *testing.T) {
	for _, test := range []struct {
		name, importer, imported string
		expectedAllowed          bool
	}{
		{"same group", "pkg/kube/manifests", "pkg/kube/objects", true},
		{"lower group", "controllers/hub", "pkg/kube/objects", true},
		{"higher group", "pkg/kube/objects", "pkg/template/render", false},
		{"other group of the same layer", "pkg/metrics", "pkg/process", false},
		{"leaf package of a higher group", "pkg/kube/objects", "pkg/reconciler/backoff", true},
		{"import by a leaf package", "pkg/reconciler/backoff", "api/v1", false},
		{"test code from the product", "pkg/cli", "test/testenv", false},
		{"main and pkg/cli", ".", "pkg/cli", true},
		{"main and another package", ".", "pkg/kube/objects", false},
		{"unlisted importer", "pkg/util", "api/v1", false},
		{"unlisted import with a group's name as prefix", "pkg/cli", "pkg/kubelet", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			if err := checkImport(test.importer, test.imported); (err == nil) != test.expectedAllowed {
				t.Errorf("checkImport(%q, %q) = %v, expected allowed = %t", test.importer, test.imported, err, test.expectedAllowed)
			}
		})
	}
}
