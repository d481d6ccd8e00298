// Package webhook delivers a transactional topology's values to a URL, through an
// [outbox]: after their batch has committed, at least once, and in order for each key.
//
//	hook := webhook.Endpoint{URL: "https://example.com/alerts", Header: http.Header{"Authorization": {"Bearer " + token}}}
//	txn.AddCommitter(t, "notify", alerts.Global(), webhook.Committer(hook, webhook.JSON(Alert.Page)))
//
// Each request has the header Idempotency-Key, which is the same on every try of one
// value and differs between values. A receiver that remembers it acts exactly once.
//
// A 2xx status delivers the value, and most 4xx make it a dead letter. All else is tried
// again: 401, 403, 407, 408, 425, 429, the first five 409, 5xx, a timeout, and a redirect,
// which is never followed. Retry-After holds back all requests.
//
// Of the endpoint, only the scheme and the host are ever shown, and nothing is stored.
// Of an answer only the status is shown, since the rest may repeat the request.
package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

// Request is what one value makes.
type Request struct {
	// Key orders it: requests with equal keys go one after another. An empty key orders nothing.
	Key  string
	Body []byte // JSON, unless the endpoint has another Content-Type
	// Fields has a value for each {name} in the endpoint's URL.
	Fields map[string]string
	// Letter, if set, is the value of its dead letter in place of the body.
	Letter string
}

// JSON returns an encoder that writes values with encoding/json, under the keys that key gives, if it is not nil.
func JSON[T any](key func(T) string) func(T) (Request, error) {
	encode := outbox.JSON(key)
	return func(value T) (Request, error) {
		e, err := encode(value)
		return Request{Key: string(e.Key), Body: e.Value}, err
	}
}

const metaVersion = 1

// meta is what is stored of a request beside its key and its body, as JSON.
type meta struct {
	Version int               `json:"version"`
	Fields  map[string]string `json:"fields,omitempty"`
	Letter  string            `json:"letter,omitempty"`
}

func metaOf(e outbox.Effect) (m meta, err error) {
	if err = json.Unmarshal(e.Meta, &m); m.Version > metaVersion {
		return m, fmt.Errorf("a stored request has format version %d, and this gale reads up to %d; upgrade gale", m.Version, metaVersion)
	} else if err != nil || m.Version < 1 {
		return m, errors.New("a stored request is damaged; restore the store from a backup")
	}
	return m, nil
}

// Committer returns a committer, for [txn.AddCommitter], that sends a request for each value.
// A value that encode or the receiver refuses goes to [txn.DeadLetters]; encode drops one with [outbox.ErrSkip].
// Requests that wait in the outbox go to the endpoint of the run that sends them.
func Committer[T any](endpoint Endpoint, encode func(T) (Request, error), options ...outbox.Option) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		c, err := newCaller(endpoint)
		if encode == nil {
			err = errors.Join(err, errors.New("no encoder; use JSON or your own"))
		}
		if err != nil {
			return nil, fmt.Errorf("webhook: %w", err)
		}
		txn.OnClose(task, func() error { c.transport.CloseIdleConnections(); return nil })
		to := outbox.Destination{Name: endpoint.String(), Call: c.call, Letter: letterOf}
		return outbox.Committer(task, txn.Result{Kind: "webhook", Name: task.Component}, to, func(value T) (outbox.Effect, error) {
			r, err := encode(value)
			if err != nil {
				return outbox.Effect{}, err
			}
			return c.effectOf(r)
		}, options...)
	}
}

func (c *caller) effectOf(r Request) (outbox.Effect, error) {
	for value := range maps.Values(r.Fields) {
		if !utf8.ValidString(value) {
			return outbox.Effect{}, fmt.Errorf("%.60q is not UTF-8, as a field of the URL must be", value)
		}
	}
	if _, err := c.template.expand(r.Fields); err != nil {
		return outbox.Effect{}, err
	}
	stored, err := json.Marshal(meta{metaVersion, r.Fields, r.Letter})
	return outbox.Effect{Key: []byte(r.Key), Value: r.Body, Meta: stored}, err
}

func letterOf(e outbox.Effect) any {
	if m, _ := metaOf(e); m.Letter != "" {
		return m.Letter
	}
	return nil
}
