package redis

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Option is a setting for a component of this package.
type Option func(*settings)

type settings struct {
	tls                       *tls.Config
	user, password            string
	consumer                  string
	claimAfter                time.Duration
	readToEnd                 bool
	allowLoss, allowCleartext bool
	startGroup                string
}

// TLS connects with these settings, such as a private authority or a client
// certificate, whatever the URL's scheme. With nil the scheme decides.
func TLS(config *tls.Config) Option { return func(s *settings) { s.tls = config } }

// Login sets the ACL user and the password. Either, if empty, is taken from the URL.
func Login(user, password string) Option {
	return func(s *settings) { s.user, s.password = user, password }
}

// Consumer names this process within the group of a [Spout]. A restart under the
// same name reads its pending entries at once, so processes that run at the same
// time must have different names. By default each run has a new name, and takes
// over from earlier ones on its host once they have been silent for 4 seconds.
func Consumer(name string) Option { return func(s *settings) { s.consumer = name } }

// ClaimAfter sets how long a consumer must be silent before a [Spout] takes over
// its pending entries. The default is 30 seconds, and the least one second.
func ClaimAfter(d time.Duration) Option { return func(s *settings) { s.claimAfter = d } }

// ReadToEnd makes a [Spout] or a [Source] end after the entries that were there
// when it began to read.
func ReadToEnd() Option { return func(s *settings) { s.readToEnd = true } }

// ErrLost matches the report that entries were gone before they were processed:
// they were trimmed or deleted, or their stream or group was.
var ErrLost = errors.New("input is lost")

// AllowLoss makes a [Spout] or a [Source] report [ErrLost] in the log and the stats, count
// the entries in [GaugeLost], and go on with what is left. Without it the run ends.
func AllowLoss() Option { return func(s *settings) { s.allowLoss = true } }

// StartAtGroup makes a [Source] take over from a consumer group: in a stream for which no position
// is stored, it starts after what the group has finished. A group with pending entries is refused.
func StartAtGroup(group string) Option { return func(s *settings) { s.startGroup = group } }

// AllowCleartext lets a password go without TLS to a server that is not on loopback.
func AllowCleartext() Option { return func(s *settings) { s.allowCleartext = true } }

func newSettings(options []Option) settings {
	s := settings{claimAfter: 30 * time.Second}
	for _, option := range options {
		option(&s)
	}
	return s
}

// checkInput reports what is wrong with the arguments that both kinds of input take.
func checkInput(streams []string, hasDecoder bool) error {
	var mistakes []error
	if len(streams) == 0 {
		mistakes = append(mistakes, errors.New("redis: no streams; name at least one"))
	}
	for i, stream := range streams {
		if stream == "" {
			mistakes = append(mistakes, errors.New("redis: a stream's name is empty; give its key"))
		} else if slices.Contains(streams[:i], stream) {
			mistakes = append(mistakes, fmt.Errorf("redis: stream %q is named twice; name it once", stream))
		}
	}
	if !hasDecoder {
		mistakes = append(mistakes, errors.New("redis: no decoder; use Raw, JSON or a function of yours"))
	}
	return errors.Join(mistakes...)
}
