package dashboard_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gale/gale"
	"github.com/gale/gale/dashboard"
)

func ExampleNew() {
	t := gale.New("orders")

	mux := http.NewServeMux()
	mux.Handle("/gale/", dashboard.New(t, dashboard.AllowPause()))
	server := httptest.NewServer(mux) // in a program: http.ListenAndServe("127.0.0.1:8080", mux)
	defer server.Close()

	// The page is at /gale/. Until t.Run is called, the topology is not ready.
	response, err := http.Get(server.URL + "/gale/readyz")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	state, _ := io.ReadAll(response.Body)
	fmt.Printf("%d %s", response.StatusCode, state)
	// Output: 503 new
}
