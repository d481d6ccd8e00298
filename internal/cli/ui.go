package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale/gale"
	"github.com/gale/gale/dashboard"
	"github.com/gale/gale/job"
)

// ui is the dashboard's flags.
type ui struct {
	address string
	pause   bool
	hosts   []string
}

func (u *ui) attach(cmd *cobra.Command) {
	cmd.Flags().StringVar(&u.address, "ui", "", "serve the dashboard at `ADDR`: a port on loopback, or host:port")
	cmd.Flags().BoolVar(&u.pause, "ui-allow-pause", false, "let the dashboard pause and resume the job")
	cmd.Flags().StringArrayVar(&u.hosts, "ui-allow-host", nil, "a further `NAME` under which a browser, a proxy or a scraper reaches the dashboard")
	for _, name := range []string{"ui", "ui-allow-host"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions)
	}
}

func (u *ui) check() error {
	if u.address != "" {
		_, _, err := splitAddress(u.address)
		return err
	}
	if u.pause || u.hosts != nil {
		return errors.New("--ui-allow-pause and --ui-allow-host need a dashboard; add --ui 8080")
	}
	return nil
}

// splitAddress takes a missing host for loopback, where package net would take it for every interface.
func splitAddress(address string) (host, port string, err error) {
	full := address
	if !strings.Contains(address, ":") {
		full = ":" + address
	}
	if host, port, err = net.SplitHostPort(full); err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", "", fmt.Errorf("--ui is %q, want a port such as 8080, or host:port", address)
	}
	return cmp.Or(host, "127.0.0.1"), port, nil
}

// serve has the port by the time it returns.
func (u *ui) serve(t *gale.Topology, letters dashboard.Letters, logger *slog.Logger) (stop func(), err error) {
	host, port, err := splitAddress(u.address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("cannot serve the dashboard: %w; choose another address, or --ui 0 for any free port", err)
	}
	options := []dashboard.Option{dashboard.Hosts(append([]string{host}, u.hosts...)...), dashboard.OpenLetters(letters)}
	if u.pause {
		options = append(options, dashboard.AllowPause())
	}
	audience := &audience{Handler: dashboard.New(t, options...)}
	server := &http.Server{
		Handler:           audience,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the dashboard has stopped; the job goes on", "error", err)
		}
	}()

	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host = "localhost"
	}
	logger.Info("dashboard", "url", "http://"+net.JoinHostPort(host, strconv.Itoa(bound.Port))+"/")
	if !bound.IP.IsLoopback() {
		logger.Warn("the dashboard has no login, and other machines can reach it", "address", bound.String())
	}
	return func() { audience.dismiss(server) }, nil
}

const (
	// An open page asks again as soon as it is answered, and is answered after a second.
	pageReturns  = 2 * time.Second
	pageAsks     = 300 * time.Millisecond
	pageAnswered = 3 * time.Second
)

// audience notes whether a page is open.
type audience struct {
	http.Handler
	seen atomic.Pointer[time.Time]
}

func (a *audience) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("wait") {
		a.seen.Store(new(time.Now()))
	}
	a.Handler.ServeHTTP(w, r)
}

// dismiss closes the server once the open pages have the run's last figures. Otherwise they could not tell its end from a crash.
func (a *audience) dismiss(server *http.Server) {
	if seen := a.seen.Load(); seen != nil && time.Since(*seen) < pageReturns {
		time.Sleep(pageAsks)
		ctx, cancel := context.WithTimeout(context.Background(), pageAnswered)
		defer cancel()
		_ = server.Shutdown(ctx) // Close ends what is left
	}
	_ = server.Close()
}

// lettersOf lets the dashboard read a job's open letters.
func (f *jobFile) lettersOf(j *job.Job, path string) dashboard.Letters {
	// A value may be a password.
	var variables string
	for _, variable := range f.variables {
		name, _, _ := strings.Cut(variable, "=")
		variables += " --set " + shellWord(name) + "=VALUE"
	}
	return dashboard.Letters{
		Place: j.Info().DeadLetters,
		Read: func(ctx context.Context, visit func(dashboard.Letter)) error {
			return j.Letters(ctx, job.Selection{}, func(l job.Letter) {
				visit(dashboard.Letter{ID: l.ID, Time: l.Time, Component: l.Component, Origin: l.Origin, Cause: l.Cause, Obstacle: l.Obstacle})
			})
		},
		Command: func(action, component, cause string) string {
			command := "gale letters " + action + " " + shellWord(path) + variables + " --component " + shellWord(component)
			if cause != "" {
				command += " --cause " + shellWord(cause)
			}
			return command
		},
	}
}
