package job

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/webhook"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/tally"
	"github.com/gale/gale/outbox"
)

type outboxSettings struct {
	Backlog  int            `job:"backlog" range:"1 1000000000" doc:"How many records may wait in the outbox before the job does. The default is 1000000."`
	Patience *time.Duration `job:"patience" doc:"How long a run whose input has ended waits for a receiver that takes nothing. The default is 30s."`
}

func (s *outboxSettings) options() (options []outbox.Option) {
	if s.Backlog > 0 {
		options = append(options, outbox.Limit(s.Backlog))
	}
	if s.Patience != nil {
		options = append(options, outbox.Patience(*s.Patience))
	}
	return options
}

type httpSettings struct {
	URL      settings.Address        `job:"url,required,short" doc:"Where each record goes. {name} in the path or the query stands for a field, escaped."`
	Method   string                  `job:"method" enum:"POST PUT PATCH DELETE" doc:"The default is POST."`
	Headers  []settings.Pair[string] `job:"headers" doc:"Headers of each request. Secrets are best from variables."`
	Fields   []string                `job:"fields" doc:"The fields of the JSON body. The default is all."`
	Key      []string                `job:"key" doc:"Records that agree in these fields are sent one after another. The default is no order."`
	InFlight int                     `job:"in_flight" range:"1 1024" doc:"How many requests are made at a time. The default is 8."`
	Timeout  time.Duration           `job:"timeout" doc:"How long a request may take before it is tried again. The default is 10s."`
	outboxSettings
	tlsSettings
}

func addHTTP(c *component, s *httpSettings) {
	c.refusePartial()
	c.addsToTotals() // as the receiver may, if a replay came under a new key
	c.relays = true
	endpoint := webhook.Endpoint{URL: string(s.URL), Method: s.Method, Header: http.Header{}, TLS: c.tlsConfig(&s.tlsSettings)}
	for _, header := range s.Headers {
		endpoint.Header.Add(header.Name, header.Value)
	}
	names, err := endpoint.Check()
	if err != nil {
		for mistake := range strings.SplitSeq(err.Error(), "\n") {
			c.complain(nil, "%s", mistake)
		}
	} else if endpoint.TLS != nil && !strings.HasPrefix(strings.ToLower(endpoint.URL), "https") {
		c.complain(&s.URL, "it has settings for TLS, so its URL must begin with https://")
	}
	inURL, body := pick(c.in, names), c.fields(s.Fields)
	for i, f := range inURL {
		if f.Name == "" && !c.blind { // the name is not shown, since it may be a secret with braces in it
			c.complain(&s.URL, "field %d in braces of its URL is not one of its input's, %q; write a plain brace as %%7B or %%7D", i+1, c.in.Names())
		}
	}
	var key []record.Field
	if len(s.Key) > 0 {
		key = c.fields(s.Key)
	}
	encode := func(r record.Record) (request webhook.Request, err error) {
		request.Fields = map[string]string{}
		for _, f := range inURL {
			if r.Get(f.Slot).IsNull() {
				return request, fmt.Errorf("the field %q of the URL is null; give it a default with ?? in a map", f.Name)
			}
			request.Fields[f.Name] = r.Get(f.Slot).String()
		}
		for _, f := range key {
			request.Key += r.Get(f.Slot).Canonical() + "\x00"
		}
		whole, wholeErr := refusedRecord{r}.MarshalJSON()
		request.Letter = string(whole)
		request.Body, err = record.Named{Fields: body, Record: r}.MarshalJSON()
		return request, errors.Join(err, wholeErr)
	}
	c.refused = func(value any) any {
		if whole, ok := value.(string); ok {
			return crossedRecord(whole)
		}
		return value
	}
	options := s.options()
	if s.InFlight > 0 {
		options = append(options, outbox.InFlight(s.InFlight))
	}
	if s.Timeout > 0 {
		options = append(options, outbox.Timeout(s.Timeout))
	}
	// A job that is not in batches is built again in them, so it never prepares the plain form.
	plain := func(gale.Task) (gale.Bolt[record.Record, gale.None], error) { return nil, errNotOpen }
	addSink(c, c.inputInOrder(key), endpoint.String(), plain, webhook.Committer(endpoint, encode, options...))
}

// inputInOrder sends the records of a key to one task, so that they stay in order.
func (c *component) inputInOrder(key []record.Field) gale.Input[record.Record] {
	if len(key) == 0 || c.bolt.Parallelism <= 1 {
		return c.input(nil)
	}
	c.needOneOwner(key)
	return c.input(func(r record.Record) gale.Key { return tally.KeyOf(key, r) })
}
