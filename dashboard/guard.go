package dashboard

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// contentPolicy allows no inline script or style, no markup made from strings, and no framing.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

var sameOrigin = http.NewCrossOriginProtection()

func setHeaders(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin") // with no-referrer, a POST's Origin may be "null"
	h.Set("Cache-Control", "no-store")
}

// knowsHost reports whether the request names a host that no stranger's DNS
// controls. After DNS rebinding a hostile page is same-origin to the browser,
// and only its host name gives it away.
func (h *handler) knowsHost(r *http.Request) bool {
	name := hostName(r.Host)
	_, err := netip.ParseAddr(name)
	return err == nil || name == "localhost" || strings.HasSuffix(name, ".localhost") || h.hosts[name] || h.hosts["*"]
}

func hostName(hostPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
}

func refuseHost(w http.ResponseWriter, r *http.Request) {
	http.Error(w, fmt.Sprintf("dashboard: the host name %q is not known; use localhost or an IP address, or list it with dashboard.Hosts, or --ui-allow-host of gale run",
		hostName(r.Host)), http.StatusForbidden)
}
