//go:build soak && unix

package dashboard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// site is a folder in which the real command runs a job, with a browser on its dashboard.
type site struct {
	browser
	program, folder, address string
	process                  *exec.Cmd
	stdout                   io.Writer
}

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func newSite(b browser, program, job string) *site {
	s := &site{browser: b, program: program, folder: b.TempDir()}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.address = free.Addr().String()
	s.must(free.Close())
	s.write("job.yaml", job)
	s.do(chromedp.Navigate("about:blank"), chromedp.EmulateViewport(1440, 900))
	return s
}

// write appends to a file in the folder.
func (s *site) write(name, text string) {
	f, err := os.OpenFile(filepath.Join(s.folder, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	s.must(err)
	_, err = f.WriteString(text)
	s.must(cmp.Or(err, f.Close()))
}

// lines counts those of a file in the folder.
func (s *site) lines(name string) int {
	text, _ := os.ReadFile(filepath.Join(s.folder, name)) // one that is missing has none
	return strings.Count(string(text), "\n")
}

// run starts the job. A page that is open stays as it is.
func (s *site) run() {
	var log strings.Builder
	p := exec.Command(s.program, "run", "job.yaml", "--ui", s.address, "--ui-allow-pause")
	p.Dir, p.Stdout, p.Stderr, s.process = s.folder, s.stdout, &log, p
	s.must(p.Start())
	s.Cleanup(func() {
		_, _ = p.Process.Kill(), p.Wait() // it may have ended
		if s.Failed() {
			s.Log(log.String())
		}
	})
	s.await("the dashboard answers", func() bool { return s.get("healthz") != "" })
}

func (s *site) open() { s.do(chromedp.Navigate("http://" + s.address + "/")) }

func (s *site) kill() {
	s.must(s.process.Process.Kill())
	_ = s.process.Wait() // it was killed
}

func (s *site) press(button string) {
	s.shows("#pause", button)
	s.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("#pause").click()`))
	s.until(fmt.Sprintf(`$("#pause").textContent !== %q`, button))
}

func (s *site) await(what string, condition func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.save("failure")
			s.Fatalf("never true: %s; stats.json has %s", what, s.get("stats.json"))
		}
	}
}

// get returns "" if nothing answers.
func (s *site) get(route string) string {
	response, err := http.Get("http://" + s.address + "/" + route)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (s *site) component(name string) (c component, all snapshot) {
	s.must(json.Unmarshal([]byte(s.get("stats.json")), &all))
	for _, c := range all.Components {
		if c.Name == name {
			return c, all
		}
	}
	return component{Lanes: list[lane]{{}}}, all
}

// metric sums the samples whose line begins with the name, and has the label if one is given.
func (s *site) metric(name, label string) (sum float64) {
	for line := range strings.Lines(s.get("metrics")) {
		if strings.HasPrefix(line, name+"{") && strings.Contains(line, label) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			s.must(err)
			sum += value
		}
	}
	return sum
}

// wantAcked checks a component's figure in all three places.
func (s *site) wantAcked(name string, n int) {
	s.Helper()
	s.await(fmt.Sprint(name, " has acked ", n), func() bool { c, _ := s.component(name); return c.Acked == int64(n) && c.Pending == 0 })
	want(s.T, "gale_acked_total", s.metric("gale_acked_total", `component="`+name+`"`), float64(n))
	s.until(fmt.Sprintf(`$('#components [data-component=%q]').closest("tr").cells[7].textContent === (%d).toLocaleString("en")`, name, n))
}

// wantLag takes the gauge's name, and how the page writes n.
func (s *site) wantLag(gaugeName string, n int, shown string) {
	s.Helper()
	s.await(fmt.Sprint("the lag is ", n), func() bool {
		c, _ := s.component("in")
		lag, known := c.Gauges[gaugeName]
		return known && lag == gauge(n)
	})
	want(s.T, "the lag's metric", s.metric("gale_lag_records", "")+s.metric("gale_lag_bytes", ""), float64(n))
	s.until(fmt.Sprintf(`$("#lag b").textContent === %q`, shown))
}

func (s *site) wantLetters(n int) {
	s.Helper()
	s.shows("#letters-note", fmt.Sprint(n, " open in"))
	_, all := s.component("")
	want(s.T, "open letters", all.OpenLetters.Total, int64(n))
	want(s.T, "gale_open_dead_letters", s.metric("gale_open_dead_letters", ""), float64(n))
}

// shell runs a command that the page has shown.
func (s *site) shell(command string) string {
	sh := exec.Command("sh", "-c", command)
	sh.Dir, sh.Env = s.folder, append(os.Environ(), "PATH="+filepath.Dir(s.program)+":"+os.Getenv("PATH"))
	out, _ := sh.CombinedOutput() // a replay in which letters fail again exits with 3
	return string(out)
}

func TestSoakJobsInChromium(t *testing.T) {
	ctx, program := openBrowser(t), filepath.Join(t.TempDir(), "gale")
	if out, err := exec.Command("go", "build", "-o", program, "../cmd/gale").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, check := range map[string]func(browser, string){
		"file": checkFileJob, "finite": checkFiniteJob, "kafka": checkKafkaJobs, "redis": checkRedisJobs, "windows in postgres": checkWindowedJob,
	} {
		t.Run(name, func(t *testing.T) { check(browser{t, ctx}, program) })
	}
}
