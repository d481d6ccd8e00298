package settings

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	remote      = regexp.MustCompile(`(?i:^\s*(postgres(ql)?|rediss?):)|(^|\s)(host|hostaddr|dbname|user|password|service)\s*=|(?i:(^|;)\s*(host|server|data source|password|pwd)\s*=)|:[^/\\]+@`)
	plainlyPath = regexp.MustCompile(`^(\.{0,2}|~|[A-Za-z]:)[/\\]`)
)

// Remote reports whether the address names a server, or was meant to.
func (a Address) Remote() bool {
	return strings.Contains(string(a), "://") || !plainlyPath.MatchString(string(a)) && remote.MatchString(string(a))
}

func (d *Decoder) path(v variable) string {
	if rest, ok := strings.CutPrefix(v.text, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if v.outside || v.text == "-" || filepath.IsAbs(v.text) {
		return v.text
	}
	return filepath.Join(d.dir, v.text)
}

func (d *Decoder) address(v variable) Address {
	if Address(v.text).Remote() {
		return Address(v.text)
	}
	path := Address(d.path(v))
	if path.Remote() { // cleaning took its "./" away, or the job's folder has an odd name
		return "./" + path
	}
	return path
}
