package testservice

import (
	"net/url"
	"os"
	"os/exec"
	"syscall"
)

// Redis is a Redis server that syncs each write to its log.
type Redis struct{ *Server }

// StartRedis starts a Redis server. [Config.Password] is good both for [User]
// and for Redis's default user.
func StartRedis(config Config) (*Redis, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, NotInstalled("Redis")
	}
	s, err := newServer("redis", config, func(s *Server) (launch, error) {
		args := []string{program, "--bind", "127.0.0.1", "--dir", s.dir,
			"--save", "", "--appendonly", "yes", "--appendfsync", "always"}
		if config.Password != "" {
			args = append(args, "--requirepass", config.Password,
				"--user", User, "on", ">"+config.Password, "~*", "&*", "+@all")
		}
		if config.TLS {
			args = append(args, "--port", "0", "--tls-port", s.port(), "--tls-auth-clients", "no",
				"--tls-cert-file", s.Certificate.CertFile, "--tls-key-file", s.Certificate.KeyFile)
		} else {
			args = append(args, "--port", s.port())
		}
		return launch{args: args, readyLine: "Ready to accept connections", stop: syscall.SIGTERM, crash: os.Kill}, nil
	})
	if err != nil {
		return nil, err
	}
	return &Redis{s}, nil
}

// URL returns the server's redis:// or rediss:// URL, with the password.
func (r *Redis) URL() string {
	u := url.URL{Scheme: "redis", Host: r.Addr}
	if r.config.TLS {
		u.Scheme = "rediss"
	}
	if r.config.Password != "" {
		u.User = url.UserPassword(User, r.config.Password)
	}
	return u.String()
}
