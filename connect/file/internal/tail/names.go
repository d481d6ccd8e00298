package tail

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// What a file's name says about its relation to another.
var (
	rotationSuffix = regexp.MustCompile(`^([._-][0-9][0-9._:TZ-]*|\.old|\.bak)?$`)
	rotationInfix  = regexp.MustCompile(`^(\.[0-9]|[_-][0-9]{4})[0-9._:TZ-]*$`)
	rotationNumber = regexp.MustCompile(`[._-][0-9][0-9._:TZ-]*$`)
	backupName     = regexp.MustCompile(`(?i)^(?:#(.+)#|(.+?)(?:\.~[0-9]+~|~|\.(?:bak|orig|save|swp|tmp)|___jb_(?:old|tmp)___))$`)
	copyName       = regexp.MustCompile(`(?i)^(?:copy of (.+)|(.+?)(?:(?: -)?[ ._-](?:copy|backup|bak|old|orig)(?: [0-9]+| \([0-9]+\))?| ?\((?:copy|[0-9]{1,2})\))(\.[^.]+)?)$`)
	date           = regexp.MustCompile(`(?:^|\D)((?:19|20)\d\d[-_./]?(?:0[1-9]|1[0-2])(?:[-_./]?[0-3]\d)?)(?:\D|$)`)
	digitRun       = regexp.MustCompile(`[0-9]+`)
)

// stem returns app.log for app.log.2.gz.
func stem(path string) string { return rotationNumber.ReplaceAllString(unpackedName(path), "") }

func unpackedName(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, ".gz"), ".zst")
}

// rotatedFrom reports whether rotation could have named path after original:
// app.log.1, app.log-20260131, app.1.log or app-2026-01-31.log, perhaps compressed.
func rotatedFrom(path, original string) bool {
	if path == original {
		return false
	}
	path = unpackedName(path)
	if suffix, ok := strings.CutPrefix(path, original); ok {
		return rotationSuffix.MatchString(suffix)
	}
	extension := filepath.Ext(original)
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(original, extension))
	return ok && strings.HasSuffix(rest, extension) && rotationInfix.MatchString(strings.TrimSuffix(rest, extension))
}

// beforeRotation returns each original for which rotatedFrom holds.
func beforeRotation(path string) []string {
	plain := unpackedName(path)
	originals, extension := []string{plain}, filepath.Ext(plain)
	for i := len(plain) - len(filepath.Base(plain)) + 1; i < len(plain); i++ {
		if strings.IndexByte("._-", plain[i]) >= 0 {
			originals = append(originals, plain[:i], plain[:i]+extension)
		}
	}
	return slices.DeleteFunc(slices.Compact(originals), func(original string) bool { return !rotatedFrom(path, original) })
}

// without returns path without the part of its name that pattern leaves out of its groups, or "".
func without(pattern *regexp.Regexp, path string) string {
	folder, name := filepath.Split(path)
	if groups := pattern.FindStringSubmatch(name); groups != nil {
		return folder + strings.Join(groups[1:], "")
	}
	return ""
}

// backupOf returns sales.csv for sales.csv~ and the like, which editors leave. For other names it returns "".
func backupOf(path string) string { return without(backupName, path) }

// copyOf returns sales.csv for "sales (1).csv" and the like, which may also be other data.
func copyOf(path string) string { return without(copyName, path) }

// originalOf takes off a name what marks a backup, a copy or compression.
func originalOf(path string) string {
	path = unpackedName(path)
	if original := backupOf(path); original != "" {
		return unpackedName(original)
	}
	if original := copyOf(path); original != "" {
		return original
	}
	return path
}

// datedApart reports whether two paths name different days or months.
func datedApart(a, b string) bool {
	first, second := date.FindAllStringSubmatch(a, -1), date.FindAllStringSubmatch(b, -1)
	return first != nil && second != nil && first[len(first)-1][1] != second[len(second)-1][1]
}

// shape is equal for names that differ only in their numbers.
func shape(name string) string { return digitRun.ReplaceAllString(unpackedName(name), "0") }

// byNumber returns text that sorts names of one shape by their numbers.
func byNumber(name string) string {
	return digitRun.ReplaceAllStringFunc(unpackedName(name), func(digits string) string {
		return strings.Repeat("0", max(20-len(digits), 0)) + digits
	})
}
