package dashboard

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

const (
	mostGroups = 50
	gap        = "…"
	leastWords = 4 // of a cause, in a command
)

// varying matches what differs between letters of one cause: quoted values, and
// words with a digit. It also matches a quoted name, which stays.
var varying = regexp.MustCompile(`\b(?:field|column|table|bolt|type|constraint) "[^"]*"|` + quotation.String() + `|[^\s"(]*\d(?:[^\s"]*[^\s",;:)])?`)

func patternOf(cause string) string {
	return varying.ReplaceAllStringFunc(clip(cause), func(match string) string {
		if match[0] != '"' && match[0] != '{' && strings.HasSuffix(match, `"`) {
			return match
		}
		return gap
	})
}

// grouping sorts letters by who refused them, and why. The same letters in the same order get the same groups.
type grouping struct {
	owners  overview.Owners
	quoting quoting
	ids     map[groupKey]int
	groups  []letterGroup
	latest  []Letter // of each group
}

type groupKey struct{ component, pattern string }

func newGrouping(stats gale.Stats) *grouping {
	return &grouping{owners: overview.OwnersOf(stats), quoting: newQuoting(stats), ids: map[groupKey]int{}}
}

// add returns the id of the letter's group.
func (g *grouping) add(l Letter) int {
	key := groupKey{g.owners.Of(l.Component), patternOf(l.Cause)}
	if _, known := g.ids[key]; !known && len(g.groups) >= mostGroups {
		key.pattern = ""
	}
	id, known := g.ids[key]
	if !known {
		id = len(g.groups)
		g.ids[key], g.latest = id, append(g.latest, l)
		g.groups = append(g.groups, letterGroup{ID: id, Component: key.component, Cause: g.quoting.shorten(key.pattern)})
	}
	group := &g.groups[id]
	if group.Count++; l.Obstacle != "" {
		group.Obstacles, group.Obstacle = group.Obstacles+1, clip(l.Obstacle)
	}
	g.latest[id] = l
	return id
}

func (g *grouping) show(l Letter) deadLetter {
	return deadLetter{l.Time.UTC(), g.owners.Of(l.Component), clip(l.Origin), g.quoting.shorten(l.Cause)}
}

func (g *grouping) summary(source Letters) *openLetters {
	all := &openLetters{Place: source.Place}
	for id, group := range g.groups {
		if group.Latest = g.show(g.latest[id]); source.Command != nil {
			text := g.selector(group)
			group.List, group.Replay = source.Command("list", group.Component, text), source.Command("replay", group.Component, text)
		}
		all.Total, all.Groups = all.Total+group.Count, append(all.Groups, group)
	}
	slices.SortStableFunc(all.Groups, func(a, b letterGroup) int { return cmp.Compare(b.Count, a.Count) })
	return all
}

// selector returns a short text that the group's causes have, and the component's
// other groups lack. It is empty if there are no others, or there is no such text.
func (g *grouping) selector(group letterGroup) string {
	var others []string
	for _, other := range g.groups {
		if other.Component == group.Component && other.ID != group.ID {
			others = append(others, strings.ToLower(other.Cause))
		}
	}
	if len(others) == 0 {
		return ""
	}
	for piece := range strings.SplitSeq(group.Cause, gap) {
		words := strings.Split(strings.Trim(piece, " ,;:"), " ")
		for n := min(leastWords, len(words)); n <= len(words); n++ {
			text := strings.TrimRight(strings.Join(words[:n], " "), ",;:")
			if !slices.ContainsFunc(others, func(other string) bool { return strings.Contains(other, strings.ToLower(text)) }) {
				return text
			}
		}
	}
	return ""
}
