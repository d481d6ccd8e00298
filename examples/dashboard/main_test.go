package main

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale/dashboard"
)

func TestShopHasItsTroubles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shop := newShop()
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- shop.Run(ctx) }()
		time.Sleep(10 * time.Second)

		answer := httptest.NewRecorder()
		dashboard.New(shop).ServeHTTP(answer, httptest.NewRequest("GET", "http://localhost/stats.json", nil))
		for _, text := range []string{"“ship” holds it", "Keys are uneven", "no delivery address", "deadlock detected"} {
			if !strings.Contains(answer.Body.String(), text) {
				t.Errorf("the dashboard does not say %q", text)
			}
		}
		cancel()
		<-ended
	})
}
