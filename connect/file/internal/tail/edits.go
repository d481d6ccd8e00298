package tail

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

var errRewritten = errors.New("the file was rewritten")

func rewritten(name string, e *entry) error {
	return fileError(name, fmt.Errorf("%w: it no longer begins with the %d bytes that were already read and counted; "+
		"restore it, move it away to go on without it, or rebuild the results from the input", errRewritten, e.Mark.reach()))
}

// findSaved goes on with the file at a missing entry's path, if that has all
// that was read. An editor has saved it, or a row that was yet to count has been corrected.
func (s *survey) findSaved(e *entry) bool {
	p, was := s.probe(e.Path), *e
	if p.err != nil || s.taken[e.Path] || e.Mark.reach() == 0 && !e.Mark.Damaged && (s.Follow || !s.Stored) || s.hasMoreThan(e, p) {
		return false
	}
	if e.seen = nil; e.Mark.reach() == 0 {
		e.Layout = nil
	}
	if !s.claimRead(e, p) {
		*e = was
		return false
	}
	if e.wanted && was.unread() && (!p.beginsWith(was.Head) || p.info.Size() < was.Size) {
		s.Report(fileError(e.name, fmt.Errorf("what followed line %d was changed before it was read; it is read as it is now", e.Mark.Lines)))
	}
	return true
}

// hasMoreThan reports whether the entry's open file, which has lost its name, goes on otherwise than p.
func (s *survey) hasMoreThan(e *entry, p *probe) bool {
	if e.content == nil || e.Packed || p.Identity == e.Identity {
		return false
	}
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return true
	}
	defer c.close()
	return !bytes.HasPrefix(c.at(e.Mark.Offset, headSize), e.content.at(e.Mark.Offset, headSize))
}

// reportSavedOver is told of a new file. Rotation leaves the old one a name of its own,
// where an editor removes it or keeps it as a backup. Then the new one may repeat its records.
func (a *adoption) reportSavedOver(file listed) {
	old := a.former[file.path]
	if !a.Follow || old == nil || old.Gone || old.Mark.Lines == 0 {
		return
	}
	if old.orphan && old.content != nil && unlinked(old.content.file) || backupOf(old.Path) == file.path {
		a.Report(fileError(file.name, fmt.Errorf("the file was replaced, and no rotated copy was found: the new content is read from its start, "+
			"so any of the old one's %d lines that it repeats count again; if it was edited, rebuild the results from the input", old.Mark.Lines)))
	}
}

// sample keeps the checksums of the first lines of a block's last records.
func (e *entry) sample(b *Block) {
	for i := max(len(b.Records)-len(e.Last), 0); i < len(b.Records); i++ {
		copy(e.Last[:], e.Last[1:])
		line, _, _ := strings.Cut(b.Raw(i), "\n")
		e.Last[len(e.Last)-1] = checksum(0, []byte(strings.TrimSuffix(line, "\r")))
	}
}

// isEdit reports whether a file that has taken a followed one's place is another
// version of it, and no new log: it is about as long, and has most of its last records or a table's first rows.
func (s *survey) isEdit(e *entry, p *probe) bool {
	if p.packed || p.info.Size() < e.Mark.reach()/2 {
		return false
	}
	// Logs may share a banner, and tables a header. Half a head of rows is no accident.
	if s.Table != nil && e.Layout != nil && e.Head.Length == headSize && p.beginsWith(e.Head) && e.Layout.rowsIn(p.head) {
		return true
	}
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return false
	}
	defer c.close()
	sought := map[uint32]bool{}
	for _, sum := range slices.DeleteFunc(slices.Clone(e.Last[:]), func(sum uint32) bool { return sum == 0 }) {
		sought[sum] = true
	}
	// A log may say the same thing twice, where a table seldom does.
	needed := max(len(sought)-1, 2)
	if s.Table != nil {
		needed = max((len(sought)+1)/2, 1)
	}
	lines := bufio.NewScanner(io.NewSectionReader(c.file, 0, 2*e.Mark.reach()+blockSize))
	for lines.Buffer(nil, s.MaxSize); needed > 0 && lines.Scan(); {
		if sum := checksum(0, lines.Bytes()); sought[sum] {
			sought[sum], needed = false, needed-1
		}
	}
	return needed == 0
}

// rowsIn reports whether the second half of a table's head is sure to be rows: its header ends in the first.
func (l *Layout) rowsIn(head []byte) bool {
	if len(l.Header) == 0 || l.Comments {
		return false
	}
	last := l.Header[len(l.Header)-1]
	return last != "" && len(strings.Join(l.Header, ",")) < headSize/4 && bytes.Contains(head[:headSize/2], []byte(last))
}
