package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/outbox"
)

const (
	idempotencyKey = "Idempotency-Key"
	maxAnswerBytes = 64 << 10 // read, so that the connection can be used again
	// conflictTries is how often 409 is taken to mean that an earlier try is still being processed.
	conflictTries = 5
)

type caller struct {
	template template
	method   string
	header   http.Header
	// A client would follow redirects, and put the URL in its errors.
	transport *http.Transport
}

func newCaller(e Endpoint) (*caller, error) {
	if _, err := e.Check(); err != nil {
		return nil, err
	}
	c := &caller{method: cmp.Or(e.Method, http.MethodPost), header: http.Header{}, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: e.TLS.Clone(), ForceAttemptHTTP2: true, DisableCompression: true,
		MaxIdleConnsPerHost: 1024, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20,
		// A dial outlives the call that began it. Pings find a shared connection that has died in silence.
		DialContext: (&net.Dialer{Timeout: 30 * time.Second}).DialContext, TLSHandshakeTimeout: 30 * time.Second,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}}
	c.template, _ = parseTemplate(e.URL)
	for name, values := range e.Header {
		for _, value := range values {
			c.header.Add(name, strings.TrimSpace(value))
		}
	}
	defaults := &http.Request{Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"gale"}}}
	if login := c.template.base.User; login != nil {
		password, _ := login.Password()
		defaults.SetBasicAuth(login.Username(), password)
		c.template.base.User = nil
	}
	for name, values := range defaults.Header {
		if c.header[name] == nil {
			c.header[name] = values
		}
	}
	return c, nil
}

func (c *caller) call(ctx context.Context, d outbox.Delivery) error {
	m, err := metaOf(d.Effect)
	if err != nil {
		return err
	}
	u, err := c.template.expand(m.Fields)
	if err != nil { // the URL has changed since
		return gale.Permanent(fmt.Errorf("webhook: %w", err))
	}
	request, err := http.NewRequestWithContext(ctx, c.method, "", bytes.NewReader(d.Value))
	if err != nil {
		return err
	}
	request.URL, request.Header = u, c.header.Clone()
	request.Header.Set(idempotencyKey, d.ID)
	answer, err := c.transport.RoundTrip(request)
	if err != nil {
		return cmp.Or(ctx.Err(), withoutSecrets(err))
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswerBytes) // the status has said it all
	return judge(answer.StatusCode, answer.Header.Get("Retry-After"), d.Try)
}

func judge(status int, retryAfter string, try int) error {
	if status/100 == 2 {
		return nil
	}
	err := errors.New(strings.TrimSpace(fmt.Sprintf("webhook: the receiver answered %d %s", status, http.StatusText(status))))
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusProxyAuthRequired:
		err = fmt.Errorf("%w; check the job's credentials", err)
	case status == http.StatusRequestTimeout || status == http.StatusTooEarly || status == http.StatusTooManyRequests:
	case status == http.StatusConflict && try <= conflictTries:
	case status/100 == 4:
		return gale.Permanent(err)
	case status/100 == 3:
		err = fmt.Errorf("%w; gale follows no redirect, so give it the final URL", err)
	}
	if seconds, bad := strconv.ParseUint(retryAfter, 10, 32); bad == nil || errors.Is(bad, strconv.ErrRange) {
		return outbox.RetryAfter(err, time.Duration(seconds)*time.Second)
	} else if at, bad := http.ParseTime(retryAfter); bad == nil {
		return outbox.RetryAfter(err, time.Until(at))
	}
	return err
}

// withoutSecrets passes on only causes of known kinds. Others quote the answer, which may repeat the request.
func withoutSecrets(err error) error {
	cause := "the answer is not valid HTTP, or was cut short; check the URL's scheme and port"
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "looking up the host: " + dns.Err
	} else if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = untrusted.Error() + "; add its authority to the TLS settings"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	} else if op, ok := errors.AsType[*net.OpError](err); ok && (op.Timeout() || op.Op == "remote error") {
		cause = op.Op + ": " + op.Err.Error()
	} else if errors.Is(err, io.EOF) {
		cause = "the receiver closed the connection without an answer"
	}
	return errors.New("webhook: " + cause)
}
