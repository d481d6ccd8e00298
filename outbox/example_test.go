package outbox_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

func ExampleFunc() {
	type order struct{ Customer, Item string }
	customer := func(o order) string { return o.Customer }
	// A real one would pass the key on, or store it with what it does.
	confirm := func(_ context.Context, key string, o order) error {
		fmt.Println(o.Customer, "has ordered", o.Item)
		return nil
	}

	t := gale.New("orders")
	orders := txn.AddSpout(t, "orders", txn.NewMemoryStore(), txn.FromSlice([]order{{"ada", "tea"}, {"ada", "a pot"}}))
	txn.AddCommitter(t, "confirm", orders.Global(), outbox.Func(customer, confirm,
		outbox.InFlight(4), outbox.Timeout(5*time.Second), outbox.Limit(10_000), outbox.Patience(time.Minute)))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// ada has ordered tea
	// ada has ordered a pot
}
