package api

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/gale/gale"

// listed is what go list says of a package.
type listed struct {
	ImportPath, Name, Dir, Export string
	GoFiles, Deps                 []string
}

func goList(t *testing.T, args ...string) (packages []listed) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "..", t.Output()
	out, err := cmd.Output()
	must(t, err)
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		must(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// publicPackages lists those that a user can import.
func publicPackages(t *testing.T) []listed {
	t.Helper()
	// go test keeps a result until something that the test itself has opened changes.
	must(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != ".." && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return filepath.SkipDir
		}
		return nil
	}))
	return slices.DeleteFunc(goList(t, "-json=ImportPath,Name,Dir,GoFiles,Deps", "./..."), func(p listed) bool {
		return p.Name == "main" || len(p.GoFiles) == 0 || isInternal(p.ImportPath)
	})
}

// importerOf reads the compiled form of some packages and of all that they import.
func importerOf(t *testing.T, packages ...listed) types.Importer {
	t.Helper()
	args := []string{"-json=ImportPath,Export", "-export", "-deps"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race") // so that what this test was built from is not compiled again
	}
	for _, p := range packages {
		args = append(args, p.ImportPath)
	}
	compiled := map[string]string{}
	for _, p := range goList(t, args...) {
		compiled[p.ImportPath] = p.Export
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
}

// checkSource gives a package's unexported names too, which its compiled form lacks.
func checkSource(t *testing.T, path string, imports types.Importer, sources ...string) (*types.Package, []*ast.File) {
	t.Helper()
	fileSet := token.NewFileSet()
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(fileSet, "", source, parser.ParseComments)
		must(t, err)
		files = append(files, file)
	}
	pkg, err := (&types.Config{Importer: imports, IgnoreFuncBodies: true}).Check(path, fileSet, files, nil)
	must(t, err)
	return pkg, files
}
