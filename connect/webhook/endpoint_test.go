package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gale/gale"
)

func TestFieldsAreEscaped(t *testing.T) {
	for _, c := range []struct{ text, value, want string }{
		{"http://h/a/{f}?x={f}&y=1", "/../b?c=d&e#f g+%", "http://h/a/%2F..%2Fb%3Fc%3Dd%26e%23f%20g%2B%25?x=%2F..%2Fb%3Fc%3Dd%26e%23f%20g%2B%25&y=1"},
		{"https://h/é|[/%7B{f}", "a/b", "https://h/%C3%A9%7C%5B/%7Ba%2Fb"},
		{"http://h/{f}", "{f}", "http://h/%7Bf%7D"},
		{"http://h?x={f}", "", "http://h?x="},
		{"http://h/a/{f}/b", "..", "cannot be a part"},
		{"http://h/a/.{f}", ".", "cannot be a part"},
		{"http://h/a/{f}", "", "cannot be a part"},
		{"http://h/{g}", "", "needs the field {g}"},
	} {
		template, err := parseTemplate(c.text)
		if err != nil {
			t.Fatal(err)
		}
		if u, err := template.expand(map[string]string{"f": c.value}); err == nil && u.String() != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %q: got %v, %v, want %s", c.text, c.value, u, err, c.want)
		}
	}
}

func TestMistakesQuoteNoSecret(t *testing.T) {
	for want, e := range map[string]Endpoint{
		"must begin with":     {URL: "h/SECRET"},
		"not choose the host": {URL: "http://{f}.h/SECRET"},
		"before its path":     {URL: "http://h{f}/SECRET"},
		"no valid host":       {URL: "http://u:SECRET/x@h/"},
		"stray %":             {URL: "http://h/SECRET%{f}"},
		"a brace":             {URL: "http://h/SECRET{"},
		"has a #":             {URL: "http://h/?t=SECRET#x"},
		"the method":          {URL: "http://u:SECRET@h/SECRET", Method: "GET"},
		"a header's name":     {URL: "http://SECRET:1/x@h", Header: http.Header{"Token: SECRET": nil}},
		"a line break":        {URL: "http://h", Header: http.Header{"Token": {"SECRET\r\nX: y"}}},
		"gale's to set":       {URL: "http://h", Header: http.Header{"idempotency-key": {"SECRET"}}},
	} {
		_, err := e.Check()
		if got := fmt.Sprintf("%v %v %+v %#v %v", err, e, e, e, e.LogValue()); !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}

func TestStatuses(t *testing.T) {
	var delivered, refused []int
	for _, status := range []int{200, 204, 301, 307, 400, 401, 403, 404, 407, 408, 409, 410, 413, 422, 425, 429, 500, 503} {
		if err := judge(status, "", 1); err == nil {
			delivered = append(delivered, status)
		} else if errors.Is(err, gale.ErrPermanent) {
			refused = append(refused, status)
		}
	}
	if got := fmt.Sprint(delivered, refused); got != "[200 204] [400 404 410 413 422]" || !errors.Is(judge(409, "", 6), gale.ErrPermanent) {
		t.Errorf("delivered and refused: %s, and a lasting 409 gives %v", got, judge(409, "", 6))
	}
}

func FuzzAFieldChangesOnlyItsOwnPlace(f *testing.F) {
	f.Add("https://u:p@h:1/a/{f}/b?x={f}&y=1", "@evil/..?&#")
	f.Fuzz(func(t *testing.T, text, value string) {
		template, err := parseTemplate(text)
		if err != nil {
			return
		}
		plain, _ := template.expand(map[string]string{"f": "x"})
		u, err := template.expand(map[string]string{"f": value})
		if err != nil {
			return
		}
		sent, err := url.Parse(u.String())
		shape := func(u *url.URL) string {
			return fmt.Sprint(u.Host, u.Fragment, strings.Count(u.EscapedPath(), "/"), strings.Count(u.RawQuery, "&"), strings.Count(u.RawQuery, "="))
		}
		if err != nil || shape(sent) != shape(plain) {
			t.Errorf("%q with %q gives %v, %v", text, value, u, err)
		}
	})
}
