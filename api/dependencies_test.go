package api

import (
	"slices"
	"strings"
	"testing"
)

// A program links a client only if it imports that client's connector.
func TestPackagesLinkOnlyTheirOwnClients(t *testing.T) {
	clients := map[string][]string{
		"github.com/twmb/":       {"connect/kafka", "cluster", "job"},
		"github.com/jackc/":      {"connect/postgres", "job"},
		"github.com/redis/":      {"connect/redis", "job"},
		"modernc.org/":           {"connect/sqlite", "job"},
		"github.com/prometheus/": {"dashboard", "metrics"},
	}
	selfContained := []string{"", "txn", "galetest"}
	for _, p := range publicPackages(t) {
		name := strings.Trim(strings.TrimPrefix(p.ImportPath, module), "/")
		for _, dependency := range p.Deps {
			host, _, _ := strings.Cut(dependency, "/")
			allowed := !slices.Contains(selfContained, name) || !strings.Contains(host, ".") || strings.HasPrefix(dependency, module)
			allowed = allowed || name != "" && dependency == "github.com/tidwall/btree" // for the memory store's keys
			for prefix, users := range clients {
				allowed = allowed && (!strings.HasPrefix(dependency, prefix) || slices.Contains(users, name))
			}
			if !allowed || dependency == "testing" && !strings.HasSuffix(name, "test") {
				t.Errorf("%s links %s", p.ImportPath, dependency)
			}
		}
	}
}
