package redis_test

import (
	"context"
	"log"
	"os"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/redis"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/txn"
)

type Order struct {
	Shop  string `json:"shop"`
	Cents int64  `json:"cents"`
}

func takings(order Order, changes *redis.Changes) error {
	changes.Add("orders:count", 1)
	changes.AddField("takings", order.Shop, order.Cents)
	return nil
}

// Sums the entries added with
//
//	XADD orders * json '{"shop":"north","cents":250}'
//
// at least once. More processes may run beside this one.
func ExampleSpout() {
	url := os.Getenv("REDIS_URL")
	t := gale.New("takings")
	orders := gale.AddSpout(t, "orders", redis.Spout(url, "takings", []string{"orders"}, redis.JSON[Order]("json")))
	gale.AddBolt(t, "sum", orders.Shuffle(), redis.Sink(url, takings))
	if err := t.Run(context.Background()); err != nil {
		log.Print(err)
	}
}

// Sums the entries that are there now, exactly once. The next run goes on from there.
func ExampleCommitter() {
	ctx, url := context.Background(), os.Getenv("REDIS_URL")
	store, err := sqlite.Open(ctx, "takings.db")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	t := gale.New("takings")
	orders := txn.AddSpout(t, "orders", store, redis.Source(url, []string{"orders"}, redis.JSON[Order]("json"), redis.ReadToEnd()))
	txn.AddCommitter(t, "sum", orders.Shuffle(), redis.Committer(url, takings), gale.Parallelism(4))
	if err := t.Run(ctx); err != nil {
		log.Print(err)
	}
}
