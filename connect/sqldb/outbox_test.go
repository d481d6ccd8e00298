package sqldb_test

import (
	"testing"

	"github.com/gale/gale/galetest"
)

func TestOutboxStore(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) { galetest.TestOutboxStore(t, b.fresh(t)) })
}
