package cli

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestMostlyDeadLettersAreLoggedNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		start := time.Now()
		stop := watchLetters(slog.New(slog.NewTextHandler(&log, nil)), func() gale.Stats {
			letters := int64(time.Since(start).Seconds())
			return gale.Stats{Elapsed: time.Since(start), Components: []gale.ComponentStats{{Name: "in", Kind: gale.KindSpout, DeadLetters: letters}}}
		})
		time.Sleep(repeatWarning + time.Minute)
		stop()
		if strings.Count(log.String(), `"most records are becoming dead letters" spout=in`) != 2 {
			t.Errorf("the log is\n%s", &log)
		}
	})
}
