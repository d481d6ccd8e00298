package tail

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A survey takes time for each file, so among many files it is rare. In between,
// polls of a fixed cost see files grow, and call for a survey when anything else has changed.
const (
	pollEvery      = 100 * time.Millisecond
	polledFiles    = 400 // in turn, besides the open ones
	polledFolders  = 100
	surveyPerFile  = 3 * time.Millisecond   // between two surveys
	hurriedPerFile = 100 * time.Microsecond // the same, when one is called for
	errorPause     = time.Second
)

// schedule says when to look at what.
type schedule struct {
	nextSurvey, earliestSurvey, nextPoll time.Time
	folders                              []folder // that the last survey listed
	polls                                int
}

type folder struct {
	path string
	info fs.FileInfo // nil if it is missing
}

func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path) // the next survey deals with the error
	return info
}

// watch notes how a folder is before it is listed.
func (s *survey) watch(path string) fs.FileInfo {
	path = filepath.Clean(path)
	info, known := s.watched[path]
	if !known {
		info = stat(path)
		s.watched[path] = info
		// A second change within one tick of the file system's clock would not show.
		s.unfinished = s.unfinished || info != nil && s.now.Sub(info.ModTime()).Abs() < clockSlack
	}
	return info
}

func (s *survey) scheduleNext() {
	s.folders = s.folders[:0]
	for path, info := range s.watched {
		s.folders = append(s.folders, folder{path, info})
	}
	now, files := time.Now(), time.Duration(len(s.entries)+len(s.folders)+len(s.gone)/10)
	s.nextPoll, s.earliestSurvey = now.Add(pollEvery), now.Add(pollEvery+files*hurriedPerFile)
	if s.nextSurvey = now.Add(pollEvery + files*surveyPerFile); s.unfinished {
		s.hurry()
	}
}

func (r *Reader) hurry() {
	if r.earliestSurvey.Before(r.nextSurvey) {
		r.nextSurvey = r.earliestSurvey
	}
}

// Idle returns how long it is until Next may have more, after it had nothing.
func (r *Reader) Idle() time.Duration {
	if r.surveyed {
		return min(time.Until(r.nextSurvey), time.Until(r.nextPoll))
	}
	return time.Until(r.nextSurvey)
}

// Look brings Changes and Unread up to date, if it is time to.
func (r *Reader) Look() error {
	if !r.Follow && r.surveyed || r.Idle() > 0 {
		return nil
	}
	if time.Until(r.nextSurvey) > 0 {
		r.poll()
		return nil
	}
	err := r.newSurvey().run()
	if err != nil && r.endure(err) {
		r.nextSurvey = time.Now().Add(errorPause)
		r.earliestSurvey = r.nextSurvey
		return nil
	}
	return err
}

func (r *Reader) poll() {
	r.polls++
	r.nextPoll = time.Now().Add(pollEvery)
	if slices.ContainsFunc(share(r.folders, polledFolders, r.polls), func(f folder) bool { return !unchanged(f.info, stat(f.path)) }) {
		r.hurry()
	}
	s := r.newSurvey()
	for _, e := range slices.Concat(r.open, share(r.entries, polledFiles, r.polls)) {
		if !e.wanted || e.orphan || e.seen == nil || unchanged(e.seen, stat(e.Path)) {
			continue
		}
		left := max(e.Size-e.counted, 0)
		if p := s.probe(e.Path); p.Identity == e.Identity && e.Head.Length > 0 && !e.Packed && !e.rotated() && s.claim(e, p) {
			r.unread += max(e.Size-e.counted, 0) - left
			r.note(e)
		} else {
			r.hurry()
		}
	}
}

// share returns the part of all whose turn it is.
func share[T any](all []T, size, turn int) []T {
	from := turn % max((len(all)+size-1)/size, 1) * size
	return all[from:min(from+size, len(all))]
}
