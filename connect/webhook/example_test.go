package webhook_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/webhook"
	"github.com/gale/gale/txn"
)

func ExampleCommitter() {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("%s %s %s\n", r.Method, r.RequestURI, body)
	}))
	defer receiver.Close()

	type alert struct {
		Page   string `json:"page"`
		Clicks int    `json:"clicks"`
	}
	asJSON := webhook.JSON(func(a alert) string { return a.Page })
	encode := func(a alert) (webhook.Request, error) {
		request, err := asJSON(a)
		request.Fields = map[string]string{"page": a.Page}
		return request, err
	}
	hook := webhook.Endpoint{URL: receiver.URL + "/alerts/{page}", Method: http.MethodPut, Header: http.Header{"Authorization": {"Bearer token"}}}

	t := gale.New("alerts")
	alerts := txn.AddSpout(t, "alerts", txn.NewMemoryStore(), txn.FromSlice([]alert{{"/p/7", 120}}))
	txn.AddCommitter(t, "notify", alerts.Global(), webhook.Committer(hook, encode))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: PUT /alerts/%2Fp%2F7 {"page":"/p/7","clicks":120}
}
