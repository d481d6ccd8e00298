// Platforms type-checks the module for other systems, such as windows/amd64. That
// finds what a cross-compile would, in seconds instead of minutes, because it
// skips the function bodies of dependencies.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: go run ./internal/test/platforms GOOS/GOARCH...")
	}
	for _, platform := range os.Args[1:] {
		if err := check(platform); err != nil {
			log.Fatalf("%s: %v", platform, err)
		}
	}
}

// listed is what go list says of a package.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	DepOnly         bool
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

func check(platform string) error {
	system, processor, _ := strings.Cut(platform, "/")
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "./...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH="+processor, "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return err
		}
		if checked[p.ImportPath] != nil {
			continue
		}
		if checked[p.ImportPath], err = checkPackage(p, types.SizesFor("gc", processor), checked); err != nil {
			return err
		}
	}
	return nil
}

// checkPackage relies on go list naming each package after those that it imports.
func checkPackage(p listed, sizes types.Sizes, checked map[string]*types.Package) (*types.Package, error) {
	fileSet := token.NewFileSet()
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(fileSet, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	var mistakes []error
	config := types.Config{
		Sizes: sizes, IgnoreFuncBodies: p.DepOnly,
		Error: func(err error) { mistakes = append(mistakes, err) },
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if vendored, ok := p.ImportMap[path]; ok {
				path = vendored
			}
			return checked[path], nil
		}),
	}
	pkg, _ := config.Check(p.ImportPath, fileSet, files, nil) // Error has had every mistake
	return pkg, errors.Join(mistakes...)
}
