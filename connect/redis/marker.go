package redis

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

const markerPrefix = "gale:commit:"

// marker is what apply.lua checks and records. The zero marker is none.
type marker struct {
	key, partition, lineage        string
	txID, attempt, previousAttempt int64
	doubt, afterProvisional        bool
}

func markerKey(lane txn.Lane, component string) string {
	return markerPrefix + url.QueryEscape(lane.Topology) + ":" + url.QueryEscape(lane.Spout) + ":" + url.QueryEscape(component)
}

// declare compares a committer with the state, which also knows its marker's name after a rename.
func (c *client) declare(task gale.Task) (txn.Standing, error) {
	return txn.Declare(task, txn.Result{
		Kind: "Redis", Name: c.addr, Inspect: c.inspect, Accept: c.accept,
		Marker: func(spout txn.Lane) string { return markerKey(spout, task.Component) },
	})
}

func (c *client) inspect(ctx context.Context, marker string) (txn.Contents, error) {
	found, err := c.do(ctx, "EXISTS", marker)
	if found == int64(1) {
		return txn.Filled, nil
	}
	return txn.Missing, err
}

// accept leaves a lane's record alone if it is up to date, since an open batch may have to be undone.
func (c *client) accept(ctx context.Context, marker string, lanes []txn.LaneState) error {
	for _, lane := range lanes {
		field := "lane:" + lane.Lane.Partition
		reply, err := c.do(ctx, "HGET", marker, field)
		if err != nil {
			return err
		}
		var record struct {
			Lineage string
			TxID    int64
		}
		text, _ := reply.(string)
		current := json.Unmarshal([]byte(text), &record) == nil && record.Lineage == lane.Lineage && record.TxID >= lastSeen(lane)
		if current || reply == nil && lane.TxID == 0 {
			continue
		}
		if _, err := c.do(ctx, "HSET", marker, field, "accept"); err != nil {
			return err
		}
	}
	return nil
}

// lastSeen is the last txid that a committer has had, since it gets no provisional batch.
func lastSeen(lane txn.LaneState) int64 {
	if t, err := lane.Time(); err == nil && t.Provisional {
		return lane.TxID - 1
	}
	return lane.TxID
}
