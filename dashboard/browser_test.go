package dashboard

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

var screenshots = flag.String("screenshots", "", "save the page, in each size and colour scheme, to this `folder`")

const patience = 90 * time.Second

type browser struct {
	*testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) context.Context {
	var program string
	for _, name := range []string{os.Getenv("GALE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil && program == "" {
			program = path
		}
	}
	if program == "" {
		testservice.Require(t, testservice.NotInstalled("Chromium"))
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	browser{t, ctx}.do(chromedp.EmulateViewport(1440, 900))
	return ctx
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

// until waits for a JavaScript expression to be true. In it, $ and $$ select elements.
func (b browser) until(expression string) {
	b.Helper()
	script := `(($, $$) => !!(` + expression + `))(s => document.querySelector(s), s => [...document.querySelectorAll(s)])`
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		done, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](script))
		if done {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.save("failure")
			b.Fatalf("never true: %s (%v); the page says:\n%s", expression, err, text)
		}
	}
}

// shows waits until the element has all the texts.
func (b browser) shows(selector string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf(`$(%q)?.checkVisibility() && $(%[1]q).textContent.includes(%q)`, selector, text))
	}
}

// watch fails the test on any exception or breach of the content policy, and on a request outside base.
func (b browser) watch(base string) (stop func()) {
	ctx, cancel := context.WithCancel(b.ctx)
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	var watchers sync.WaitGroup
	watchers.Go(func() {
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.IsException() || m.Type == "error") {
				b.Errorf("console: %v", m)
			}
		}
	})
	watchers.Go(func() {
		n := 0
		for r, err := range requests {
			if err == nil {
				n++
				want(b.T, r.Request.URL+" is the dashboard's", strings.HasPrefix(r.Request.URL, base), true)
			}
		}
		want(b.T, "requests were seen", n > 0, true)
	})
	return sync.OnceFunc(func() { cancel(); watchers.Wait() })
}

func TestPageInChromium(t *testing.T) {
	ctx := openBrowser(t)
	topology := troubled()
	var serving atomic.Pointer[http.Handler]
	serve := func(h http.Handler) { serving.Store(&h) }
	serve(New(topology, AllowPause()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*serving.Load()).ServeHTTP(w, r) }))
	defer server.Close()
	base := server.URL + "/ops/gale/"
	stopWatching := browser{t, ctx}.watch(base)
	defer stopWatching()
	// The steps share one page, and each builds on those before it.
	step := func(name string, f func(browser)) {
		if !t.Run(name, func(t *testing.T) { f(browser{t, ctx}) }) {
			t.FailNow()
		}
	}

	step("before the run", func(b browser) {
		b.do(chromedp.Navigate(base))
		b.shows("#state", "not started")
		b.until(`$$(".node").length === 5 && $$("path.line").length === 3`)
	})
	stop := start(t, topology)
	step("running", checkRunning)
	step("sizes and colour schemes", checkLooks)
	step("keyboard", func(b browser) {
		b.do(chromedp.Focus(`.node[data-component="numbers"]`), chromedp.KeyEvent(kb.Enter))
		b.shows("#tasks-card", "of numbers", "1,234", markup)
		b.do(chromedp.Focus(`nav a[href="metrics"]`), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
		b.shows("#pause", "Resume")
		want(b.T, "state", topology.Stats().State, gale.StatePaused)
		b.do(chromedp.KeyEvent(kb.Enter)) // the focus has outlasted the updates
		b.shows("#state", "running")
	})
	step("text stays text", func(b browser) {
		b.shows("h1", markup)
		b.until(`!$("#planted") && document.title.endsWith("gale")`)
	})
	step("gone and back", func(b browser) {
		serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		b.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("#pause").click()`))
		b.shows("#alert", "Could not pause")
		b.shows("#alert", "The job has gone")
		b.until(`$$(".node").length === 5 && $("#pause").hidden && !$(".finding.fine")`)
		serve(New(idle(func(gale.Task) {})))
		b.until(`$$(".node").length === 2 && $("#alert").textContent === "" && $("#batches-card").hidden`)
		serve(New(topology))
		b.shows("#state", "running")
		b.until(`$("#pause").hidden`)
	})
	step("a long chain takes the page's width", func(b browser) {
		long := gale.New("long")
		stream := gale.AddSpout(long, "in", gale.FromChan(make(chan int)))
		for i := range 6 {
			stream = gale.AddBasicBolt(long, fmt.Sprint("step ", i), stream.Shuffle(),
				gale.Func(func(context.Context, int, *gale.Emitter[int]) error { return nil }))
		}
		serve(New(long))
		b.until(`$$(".node").length === 7 && $("#graph").scrollWidth <= $("#graph").clientWidth`)
	})
	step("25 long names", func(b browser) {
		serve(New(chain(25)))
		checkLongChain(b)
	})
	step("time, state, outbox and letters", func(b browser) {
		other := windowed()
		start(b.T, other)
		serve(New(other, OpenLetters(lettersIn(someLetters(130)))))
		checkTime(b)
	})
	stopWatching()
	serve(New(topology, AllowPause()))
	step("another site cannot pause", func(b browser) {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `<html><form method="post" action="%spause"></form><script>document.forms[0].submit()</script>`, base)
		}))
		defer other.Close()
		b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location = %q", other.URL)))
		b.shows("body", "another site cannot pause")
		want(b.T, "state", topology.Stats().State, gale.StateRunning)
	})
	stop()
	step("after the run", func(b browser) {
		b.do(chromedp.Navigate(base))
		b.shows("#state", "failed")
		b.shows("#stuck", "The run has failed", "unfinished")
	})
}

func checkRunning(b browser) {
	b.shows("#state", "running")
	b.until(`parseFloat($('.edge-label[title^="numbers to slow"] b').textContent) > 0`)
	b.shows(`.node[data-component="slow"]`, "bottleneck")
	b.shows("#stuck", "“keep” holds it", "lost "+markup, "“numbers” is at its pending limit of 50")
	b.shows(`.node[data-component="keep"]`, "holds oldest")
	b.shows("#tasks-card", "of slow", "100%", "the keys are skewed")
	b.until(`/^2\t2 in epoch 1\tcommitting\t/.test($("#batches tbody tr").innerText)`)
	b.shows("#batches", "committed to txid 1", "deadlock "+markup)
	b.shows("#errors", "bad "+markup)
	b.shows("#letters", "slow", "bad "+markup)
	b.shows("#failures .headline", "1 dead")
	b.shows("#lag", "1.23K")
	b.until(`$$(".chart canvas").length === 4 && parseFloat($("#throughput .headline").textContent) > 0`)
}

func checkLooks(b browser) {
	for _, size := range []struct {
		name          string
		width, height int64
	}{{"phone", 360, 740}, {"laptop", 1440, 900}} {
		for scheme, firstColour := range map[string]string{"light": "37,99,217", "dark": "110,163,255"} {
			b.do(chromedp.EmulateViewport(size.width, size.height))
			features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
			if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
				b.Fatal(err)
			}
			b.until(fmt.Sprintf(`getComputedStyle($("#throughput .u-series:nth-child(2) .u-marker")).borderTopColor.replaceAll(" ", "") === "rgb(%s)"`, firstColour))
			b.until(`document.documentElement.scrollWidth <= innerWidth && $$(".card, canvas").every(e => e.getBoundingClientRect().right <= innerWidth)`)
			b.until(`$("#graph").scrollWidth <= $("#graph").clientWidth`)
			b.until(`$$(".headline, .name, .link, h2").every(e => e.scrollWidth <= e.clientWidth || !e.clientWidth)`)
			b.save(size.name + "-" + scheme)
		}
	}
}

// save takes a screenshot of the whole page, if those are asked for.
func (b browser) save(name string) {
	if *screenshots == "" {
		return
	}
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
}

// chain is exactly once, and every bolt's dead letters have an edge. One bolt branches off.
func chain(bolts int) *gale.Topology {
	t := gale.New("chain")
	stream := txn.AddSpout(t, "customer_orders_eu", txn.NewMemoryStore(), txn.FromSlice([]int{1}))
	var letters []gale.Input[gale.DeadLetter]
	for i := range bolts - 1 {
		if i == 5 {
			gale.AddBasicBolt(t, "customer_orders_eu_audit_trail", stream.Shuffle(), gale.Func(pass[int]))
		}
		stream = gale.AddBasicBolt(t, fmt.Sprint("customer_orders_eu_apply_tax_", i), stream.Shuffle(), gale.Func(pass[int]))
		letters = append(letters, txn.DeadLetters.Of(stream).Global())
	}
	gale.AddBasicBolt(t, "letters", gale.Merge(letters...), gale.Func(pass[gale.DeadLetter]))
	return t
}

// focusShows is true if what has the focus begins below the header, and within the window.
const focusShows = `(r => r.top >= $("header").offsetHeight && r.top < innerHeight - 20)(document.activeElement.getBoundingClientRect())`

func checkLongChain(b browser) {
	const last = `"customer_orders_eu_apply_tax_23"`
	for name, size := range map[string][2]int64{"phone": {360, 740}, "laptop": {1280, 720}} {
		b.do(chromedp.EmulateViewport(size[0], size[1]))
		b.until(`$$(".stop").length === 27 && $("#graph").offsetHeight < 27 * 64 && $("#graph").scrollWidth <= $("#graph").clientWidth`)
		b.until(`$$(".stop .name, .link").every(e => e.textContent === e.closest("button").dataset.component && e.closest("button").scrollWidth <= e.closest("button").clientWidth)`)
		b.until(`$$("a, button, [tabindex]").filter(e => e.tabIndex >= 0 && e.checkVisibility()).length <= 12`)
		for _, list := range []string{"#graph", "#components"} {
			b.do(chromedp.Focus(list+` [tabindex="0"]`), chromedp.KeyEvent(kb.End), chromedp.KeyEvent(kb.ArrowUp))
			b.until(`document.activeElement.dataset.component === ` + last + ` && ` + focusShows)
			b.do(chromedp.KeyEvent(kb.Enter))
			b.until(`$("#tasks-note").textContent.endsWith(` + last + `) && ` + focusShows)
			b.until(`(r => r.top >= $("header").offsetHeight && r.bottom <= innerHeight)($("#tasks table").getBoundingClientRect())`)
			b.do(chromedp.KeyEvent(kb.Escape))
			b.until(`document.activeElement.matches('` + list + ` [data-component=` + last + `]') && ` + focusShows)
			b.do(chromedp.KeyEvent(kb.Home))
			b.until(`document.activeElement.dataset.component === "customer_orders_eu" && ` + focusShows)
		}
		b.do(chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)"))
		b.save("chain-" + name)
	}
}

func checkTime(b browser) {
	b.do(chromedp.EmulateViewport(1280, 720))
	b.shows("#time", "1999-01-01 09:29:00 UTC", `Time waits for newer records in partition "east" of “clicks”`, "Late records1", "10 min1")
	b.shows("#keyed", "Keys1,200", "34 kB", "Open windows56", "Timers7", "90%", markup+"89")
	b.shows("#outbox", "hook "+markup, "Backlog321", "status 503 "+markup)
	b.until(`$$(".node").map(e => e.dataset.component).join() === "clicks,sums"`)
	b.shows("#letters-card", "132 open in table dead_letters", `replay clicks field "amount"`, "cannot be replayed: rebuild")
	b.do(chromedp.Focus(`#sections [href="#letters-card"]`), chromedp.KeyEvent(kb.Enter), chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
	b.shows("#letters", "in.csv:99 ", "the other 30")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.until(`$$("#letters .log li").length === 130 && !$("#planted") && ` + focusShows)
	b.do(chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)"))
	b.save("time")
}
