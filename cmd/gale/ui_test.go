//go:build unix

package main

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func statusOf(t *testing.T, method, url, host string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if host != "" {
		request.Host = host
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func TestTheDashboardNeedsFlagsToPauseAndToAnswerToAName(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		flags        []string
		pause, named int
	}{
		{nil, http.StatusForbidden, http.StatusForbidden},
		{[]string{"--ui-allow-pause", "--ui-allow-host", "jobs.test"}, http.StatusNoContent, http.StatusOK},
	} {
		p := command(t, copyFolder(t, `{"n":"a"}`+"\n"), append([]string{"run", "job.yaml", "--ui", "0"}, test.flags...)...).start()
		url := p.expect(&p.stderr, `url=(http://127\.0\.0\.1:\d+/)`)
		p.expect(&p.stdout, `\n`)
		for _, c := range []struct {
			method, route, host string
			want                int
		}{
			{"GET", "", "", http.StatusOK},
			{"GET", "metrics", "", http.StatusOK},
			{"GET", "stats.json", "jobs.test", test.named},
			{"POST", "pause", "", test.pause},
		} {
			if got := statusOf(t, c.method, url+c.route, c.host); got != c.want {
				t.Errorf("with %q, %v gave %d", test.flags, c, got)
			}
		}
		p.signal(os.Interrupt)
		p.wantExit(0)
	}
}

func TestAPortInUseFailsBeforeTheJobStarts(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	folder := starterFolder(t)
	p := command(t, folder, "run", "job.yaml", "--ui", taken.Addr().String()).start()
	p.wantExit(1).expect(&p.stderr, "address already in use")
	if _, err := os.Stat(filepath.Join(folder, "wordcount.db")); err == nil {
		t.Error("the job started")
	}
}
