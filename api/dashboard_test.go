package api

import (
	"cmp"
	"go/ast"
	"go/types"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gale/gale"
	"github.com/gale/gale/dashboard"
	"github.com/gale/gale/metrics"
)

func TestDashboard(t *testing.T) {
	p := goList(t, "-json=ImportPath,Dir,GoFiles", "./dashboard")[0]
	var sources []string
	for _, name := range p.GoFiles {
		source, err := os.ReadFile(filepath.Join(p.Dir, name))
		must(t, err)
		sources = append(sources, string(source))
	}
	pkg, files := checkSource(t, p.ImportPath, importerOf(t, p), sources...)
	snapshot := pkg.Scope().Lookup("snapshot")
	if snapshot == nil {
		t.Fatal("package dashboard has no type snapshot; name here the type that stats.json encodes")
	}

	var current promises
	describeRoutes(&current, files)
	describeJSONType(&current, "stats.json $", snapshot.Type())
	describeMetrics(t, &current)
	checkRecord(t, "dashboard.txt", current)
}

// describeRoutes asks for each route that the package's comment lists.
func describeRoutes(p *promises, files []*ast.File) {
	topology := gale.New("idle")
	gale.AddSpout(topology, "in", gale.FromChan(make(chan int)))
	handler := dashboard.New(topology, dashboard.AllowPause())
	for _, file := range files {
		for _, route := range regexp.MustCompile(`(?m)^\t([A-Z]+) +(\S+)`).FindAllStringSubmatch(file.Doc.Text(), -1) {
			method, path := route[1], "/"+strings.TrimPrefix(route[2], "./")
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, httptest.NewRequest(method, "http://localhost"+path, nil))
			contentType, _, _ := strings.Cut(answer.Header().Get("Content-Type"), ";")
			p.add("route %s %s, before a run, answers %d%s", method, path, answer.Code, strings.TrimRight(" "+contentType, " "))
		}
	}
}

// describeJSONType reads types and not a sample, in which a list could be empty.
func describeJSONType(p *promises, path string, t types.Type) {
	if t.String() == "time.Time" {
		p.add("%s time", path)
		return
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		describeJSONType(p, path, t.Elem())
		p.add("%s may be null", path)
	case *types.Slice:
		describeJSONType(p, path+"[]", t.Elem())
	case *types.Map:
		describeJSONType(p, path+".NAME", t.Elem())
	case *types.Struct:
		for i := range t.NumFields() {
			switch field, tag := t.Field(i), reflect.StructTag(t.Tag(i)).Get("json"); {
			case field.Embedded() && tag == "":
				describeJSONType(p, path, field.Type())
			case field.Exported() && tag != "-":
				// With its options, since omitempty takes a field away.
				describeJSONType(p, path+"."+cmp.Or(tag, field.Name()), field.Type())
			}
		}
	case *types.Basic:
		p.add("%s %s", path, strings.TrimRight(t.Name(), "0123456789"))
	default:
		p.add("%s %v", path, t)
	}
}

func describeMetrics(t *testing.T, p *promises) {
	descriptions := make(chan *prometheus.Desc, 1000)
	metrics.NewCollector(gale.New("NAME")).Describe(descriptions)
	close(descriptions)
	// A Desc shows its parts in no other way.
	parts := regexp.MustCompile(`fqName: "(.*?)".*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}`)
	for description := range descriptions {
		found := parts.FindStringSubmatch(description.String())
		if found == nil {
			t.Fatalf("cannot read %v", description)
		}
		p.add("metric %s{%s}", found[1], strings.Trim(strings.ReplaceAll(found[2], `="NAME"`, "")+","+found[3], ","))
	}
}
