// Package suggest finds what was meant by a misspelled name.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint names the nearest of the valid names, and lists them all if none is close.
func Hint(wrong string, valid []string) string {
	if len(valid) == 0 {
		return "there are none"
	}
	wrong = strings.ToLower(wrong[:min(len(wrong), 100)])
	distance := func(name string) int { return levenshtein.ComputeDistance(wrong, strings.ToLower(name)) }
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	if len(valid) == 1 || distance(nearest) <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	// A name is often remembered in part, as timeout for message_timeout.
	longer := slices.DeleteFunc(slices.Clone(valid), func(name string) bool { return !strings.Contains("_"+strings.ToLower(name)+"_", "_"+wrong+"_") })
	if len(longer) > 0 {
		return fmt.Sprintf(`did you mean "%s"?`, strings.Join(longer, `" or "`))
	}
	if len(valid) > 50 {
		return fmt.Sprintf("the nearest is %q", nearest)
	}
	return fmt.Sprintf("the nearest is %q, of: %s", nearest, strings.Join(valid, ", "))
}
