package redis_test

import (
	"context"
	"fmt"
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

func ExampleJSON() {
	decode := redis.JSON[Order]("json")
	fmt.Println(decode(redis.Entry{Fields: map[string]string{"json": `{"shop":"north","cents":250}`}}))
	// Output: {north 250} <nil>
}

// Keeps each device's last state, from entries such as
//
//	XADD devices * name door state open
//
// on a server that needs TLS and a login.
func ExampleSink() {
	url := "rediss://" + os.Getenv("REDIS_ADDRESS")
	login := redis.Login("gale", os.Getenv("REDIS_PASSWORD"))
	t := gale.New("devices")
	entries := gale.AddSpout(t, "entries", redis.Spout(url, "states", []string{"devices"}, redis.Raw, login, redis.Consumer("only")))
	gale.AddBolt(t, "keep", entries.Global(), redis.Sink(url, func(entry redis.Entry, changes *redis.Changes) error {
		changes.SetField("states", entry.Fields["name"], entry.Fields["state"])
		return nil
	}, login))
	if err := t.Run(context.Background()); err != nil {
		log.Print(err)
	}
}
