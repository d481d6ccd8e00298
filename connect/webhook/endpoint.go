package webhook

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Endpoint says where requests go. It prints and logs as its scheme and host alone.
type Endpoint struct {
	// URL may have a login, and {name} in its path and its query, which stands for one of a request's Fields, escaped.
	URL string
	// Method is POST, which is the default, PUT, PATCH or DELETE.
	Method string
	Header http.Header
	// TLS is for an authority of your own, or a client's certificate.
	TLS *tls.Config
}

func (e Endpoint) String() string {
	t, err := parseTemplate(e.URL)
	// A password with a slash in it makes the user look like a host, and its start like a port.
	if err != nil || t.base.Port() != "" && t.base.User == nil && strings.Contains(e.URL, "@") {
		return "a webhook"
	}
	return t.base.Scheme + "://" + t.base.Host
}

// GoString keeps secrets out of %#v.
func (e Endpoint) GoString() string { return "webhook.Endpoint{" + e.String() + "}" }

// LogValue keeps secrets out of logs.
func (e Endpoint) LogValue() slog.Value { return slog.StringValue(e.String()) }

var (
	methods    = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	ownHeaders = []string{idempotencyKey, "Host", "Content-Length", "Transfer-Encoding", "Connection"}
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
)

// Check returns the names of the fields in the URL, and the mistakes in the endpoint, which quote no secret.
func (e Endpoint) Check() (fields []string, _ error) {
	t, err := parseTemplate(e.URL)
	mistakes := []error{err}
	if !slices.Contains(methods, cmp.Or(e.Method, http.MethodPost)) {
		mistakes = append(mistakes, fmt.Errorf("the method must be one of %s", strings.Join(methods, ", ")))
	}
	for name, values := range e.Header {
		switch {
		case !headerName.MatchString(name):
			mistakes = append(mistakes, errors.New("a header's name has a space, a colon or the like; give the name and the value apart"))
		case slices.Contains(ownHeaders, http.CanonicalHeaderKey(name)):
			mistakes = append(mistakes, fmt.Errorf("the header %s is gale's to set; leave it out", name))
		case slices.ContainsFunc(values, func(v string) bool { return strings.ContainsFunc(strings.TrimSpace(v), unicode.IsControl) }):
			mistakes = append(mistakes, fmt.Errorf("the value of the header %s has a line break or another control character; remove it", name))
		}
	}
	for _, field := range placeholder.FindAllStringSubmatch(t.path+"?"+t.query, -1) {
		if !slices.Contains(fields, field[1]) {
			fields = append(fields, field[1])
		}
	}
	return fields, errors.Join(mistakes...)
}

// template is a URL whose scheme, login and host no field can reach.
type template struct {
	base        url.URL
	path, query string // escaped, apart from the placeholders
}

var (
	urlParts    = regexp.MustCompile(`^((?i:https?)://[^/?#]*)([^?#]*)(?:\?([^#]*))?(#.*)?$`)
	placeholder = regexp.MustCompile(`\{([^{}/?&=]+)\}`)
)

// parseTemplate never quotes the text, any part of which may be a secret.
func parseTemplate(text string) (t template, _ error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return t, errors.New("the URL must begin with https:// or http://")
	}
	if strings.ContainsAny(parts[1], "{}") {
		return t, errors.New("the URL has a field before its path, and a record must not choose the host; put fields in the path or the query")
	}
	base, err := url.Parse(parts[1])
	if err != nil || base.Hostname() == "" {
		return t, errors.New("the URL has no valid host and port; in a password, write characters such as / and # with %")
	}
	path, query := placeholder.ReplaceAllString(parts[2], "x"), placeholder.ReplaceAllString(parts[3], "x")
	_, badPath := url.PathUnescape(placeholder.ReplaceAllString(parts[2], "-"))
	_, badQuery := url.QueryUnescape(placeholder.ReplaceAllString(parts[3], "-"))
	switch {
	case parts[4] != "":
		return t, errors.New("the URL has a #, and nothing after that would be sent; write it as %23")
	case strings.ContainsAny(path+query, "{}"):
		return t, errors.New("the URL has a brace that is no part of a {field}; write it as %7B or %7D")
	case badPath != nil || badQuery != nil || strings.ContainsFunc(path+query, func(r rune) bool { return r <= ' ' || r == 0x7f }):
		return t, errors.New("the URL has a space, a control character or a stray %; write a space as %20, and % as %25")
	}
	return template{*base, escapeText(parts[2]), escapeText(parts[3])}, nil
}

var unsafeInURL = regexp.MustCompile(placeholder.String() + `|[^A-Za-z0-9._~!$&'()*+,;=:@/?%-]`)

// escapeText escapes what a URL cannot hold. Otherwise package url would escape the path anew, and undo a field's %2F.
func escapeText(text string) string {
	return unsafeInURL.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] == '{' {
			return found
		}
		return url.QueryEscape(found)
	})
}

func (t template) expand(fields map[string]string) (_ *url.URL, err error) {
	fill := func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(found string) string {
			value, ok := fields[found[1:len(found)-1]]
			if !ok {
				err = fmt.Errorf("the URL needs the field %s, which the request does not have", found)
			}
			return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		})
	}
	segments := strings.Split(t.path, "/")
	for i, segment := range segments {
		segments[i] = fill(segment)
		// No escape would keep a server from taking these for another path.
		if plain, _ := url.PathUnescape(segments[i]); segments[i] != segment && (plain == "" || plain == "." || plain == "..") {
			err = cmp.Or(err, fmt.Errorf("the field %s is %q, which cannot be a part of a URL's path", placeholder.FindString(segment), plain))
		}
	}
	u := t.base
	u.RawPath, u.RawQuery = strings.Join(segments, "/"), fill(t.query)
	u.Path, _ = url.PathUnescape(u.RawPath) // the template's escapes are checked, and the fields' are ours
	return &u, err
}
