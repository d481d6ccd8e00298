package sqldb_test

import (
	"testing"

	"github.com/gale/gale/galetest"
)

func TestKeyedStore(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) { galetest.TestKeyedStore(t, b.fresh(t)) })
}
