package postgres

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
)

// peerAt is one end of a pipe, which says that the other is at an address.
type peerAt struct {
	net.Conn
	ip string
}

func (c peerAt) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip)} }

// askForPassword plays a server that has no TLS, and wants the password in the clear.
func askForPassword(conn net.Conn, heard chan<- string) {
	defer conn.Close()
	server := pgproto3.NewBackend(conn, conn)
	message, _ := server.ReceiveStartupMessage()
	if _, wantsTLS := message.(*pgproto3.SSLRequest); wantsTLS {
		_, _ = conn.Write([]byte("N"))
		return
	}
	server.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = server.Flush()
	message, _ = server.Receive()
	if password, sent := message.(*pgproto3.PasswordMessage); sent {
		heard <- password.Password
	}
}

func TestPasswordGoesInTheClearOnlyToLoopbackOrOnRequest(t *testing.T) {
	for _, c := range []struct {
		peer, settings string
		sent           bool
	}{
		{"192.0.2.1", "", false},
		{"192.0.2.1", "?sslmode=disable", false},
		{"192.0.2.1", "?require_auth=password", true},
		{"127.0.0.1", "", true},
	} {
		url, heard := "postgres://ann:hunter2@127.0.0.1/db"+c.settings, make(chan string, 1)
		config, err := parse(url)
		if err != nil {
			t.Fatal(err)
		}
		configure(config, url, false)
		config.DialFunc = func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go askForPassword(server, heard)
			return peerAt{client, c.peer}, nil
		}
		_, err = pgx.ConnectConfig(t.Context(), config)
		if sent := len(heard) > 0; sent != c.sent || strings.Contains(remedy(err), "require_auth=password") == sent {
			t.Errorf("%+v: sent is %v, with the error %v", c, sent, err)
		}
	}
}
