// Dashboard runs a made-up shop with something wrong in every corner, and
// serves its dashboard: one customer's key overloads a task, some orders are
// bad, a bolt loses one now and then, and some batches of payments are replayed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/dashboard"
)

func newShop() *gale.Topology {
	t := gale.New("shop",
		gale.DrainTimeout(2*time.Second),
		gale.Logger(slog.New(slog.DiscardHandler))) // the page shows the errors
	addOrders(t)
	addPayments(t)
	return t
}

func run(ctx context.Context, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	t := newShop()
	server := &http.Server{Handler: dashboard.New(t, dashboard.AllowPause()), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Print(err)
		}
	}()
	fmt.Printf("Open http://%s/ and press Ctrl-C to stop.\n", listener.Addr())

	err = t.Run(ctx)
	if ctx.Err() != nil {
		return nil // the lost order is still open, by design
	}
	return err
}

func main() {
	address := flag.String("addr", "127.0.0.1:8080", "where to serve the dashboard")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, *address); err != nil {
		log.Fatal(err)
	}
}
