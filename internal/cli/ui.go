package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale/gale"
	"github.com/gale/gale/dashboard"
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
func (u *ui) serve(t *gale.Topology, logger *slog.Logger) (stop func(), err error) {
	host, port, err := splitAddress(u.address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("cannot serve the dashboard: %w; choose another address, or --ui 0 for any free port", err)
	}
	options := []dashboard.Option{dashboard.Hosts(append([]string{host}, u.hosts...)...)}
	if u.pause {
		options = append(options, dashboard.AllowPause())
	}
	server := &http.Server{
		Handler:           dashboard.New(t, options...),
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
	return func() { _ = server.Close() }, nil
}
