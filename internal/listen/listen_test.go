package listen

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/pires/go-proxyproto"
)

const textHeader = "PROXY TCP4 192.0.2.1 192.0.2.2 1234 5672\r\n"

func binaryHeader(command proxyproto.ProtocolVersionAndCommand) string {
	header := proxyproto.HeaderProxyFromAddrs(2, &net.TCPAddr{IP: net.ParseIP("2001:db8::1"), Port: 1234}, &net.TCPAddr{IP: net.ParseIP("2001:db8::2"), Port: 5672})
	header.Command = command
	if err := header.SetTLVs([]proxyproto.TLV{{Type: proxyproto.PP2_TYPE_NOOP, Value: make([]byte, 300)}}); err != nil {
		panic(err)
	}
	return string(must(header.Format()))
}

func TestPlainListenerHandsOutTheSocket(t *testing.T) {
	l := open(t, Options{})
	dial(t, l)
	conn := tend(t, must(l.Accept()))
	if _, bare := conn.(*net.TCPConn); !bare || Proxied(conn) {
		t.Errorf("got a %T", conn)
	}
}

func TestProxyHeaderGivesTheAddressAndLeavesTheRest(t *testing.T) {
	l := open(t, Options{Proxy: true})
	dial(t, l) // stays silent, and must delay nobody
	for header, want := range map[string]string{
		textHeader:                     "192.0.2.1:1234",
		"PROXY UNKNOWN\r\n":            "127.0.0.1:",
		binaryHeader(proxyproto.PROXY): "[2001:db8::1]:1234",
		binaryHeader(proxyproto.LOCAL): "127.0.0.1:",
	} {
		must(io.WriteString(dial(t, l), header+"AMQP"))
		conn := tend(t, must(l.Accept()))
		rest := make([]byte, 4)
		must(io.ReadFull(conn, rest))
		if _, raw := conn.(syscall.Conn); !raw || !Proxied(conn) || string(rest) != "AMQP" || !strings.HasPrefix(conn.RemoteAddr().String(), want) {
			t.Errorf("%q: a %T from %v, then %q", header, conn, conn.RemoteAddr(), rest)
		}
		if _, err := readProxyHeader(iotest.OneByteReader(strings.NewReader(header))); err != nil {
			t.Errorf("%q in pieces: %v", header, err)
		}
	}
}

func expectDropped(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
}

func TestBadOrLateHeaderDropsTheConnection(t *testing.T) {
	l := open(t, Options{Proxy: true})
	for _, text := range []string{"AMQP\x00\x00\x09\x01", "PROXY TCP4 x y 1 2\r\n", "PROXY " + strings.Repeat("x", 200), string(proxyproto.SIGV2) + "\x21\x11\xff\xff"} {
		conn := dial(t, l)
		must(io.WriteString(conn, text))
		expectDropped(t, conn)
	}
	expectDropped(t, dial(t, open(t, Options{Proxy: true, HandshakeTimeout: time.Nanosecond})))
}

func TestCloseDropsUnfinishedConnections(t *testing.T) {
	l := open(t, Options{Proxy: true})
	silent := dial(t, l)
	must(io.WriteString(dial(t, l), textHeader))
	tend(t, must(l.Accept())) // so the silent one has been taken too
	check(t, l.Close())
	expectDropped(t, silent)
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
}

func TestProxyHeaderComesBeforeTLS(t *testing.T) {
	root := issue("root", nil)
	l := open(t, Options{Proxy: true, TLS: must(LoadTLS(install(t, t.TempDir(), issue("server", root), root), discard))})
	client := dial(t, l)
	must(io.WriteString(client, textHeader))
	check(t, tls.Client(client, clientConfig(root)).Handshake())
	conn := tend(t, must(l.Accept()))
	if _, raw := conn.(syscall.Conn); raw || !Proxied(conn) || conn.RemoteAddr().String() != "192.0.2.1:1234" {
		t.Errorf("got a %T from %v", conn, conn.RemoteAddr())
	}
}

func TestServesHTTPS(t *testing.T) {
	root := issue("root", nil)
	l := open(t, Options{TLS: must(LoadTLS(install(t, t.TempDir(), issue("server", root), root), discard))})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil && r.TLS != nil {
			_, _ = w.Write(body) // the client compares
		}
	})}
	go func() { _ = server.Serve(l) }()
	defer server.Close()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: clientConfig(root)}, Timeout: patience}
	defer client.CloseIdleConnections()
	for _, size := range []int{1, 1 << 20, 5} { // on one connection
		response := must(client.Post("https://"+l.Addr().String(), "", bytes.NewReader(make([]byte, size))))
		if got := must(io.ReadAll(response.Body)); len(got) != size {
			t.Errorf("got %d bytes back, want %d", len(got), size)
		}
		check(t, response.Body.Close())
	}
}

func FuzzProxyHeader(f *testing.F) {
	f.Add(textHeader + "AMQP")
	f.Add(binaryHeader(proxyproto.PROXY) + "AMQP")
	f.Fuzz(func(t *testing.T, input string) {
		r := strings.NewReader(input)
		if _, err := readProxyHeader(r); err != nil {
			return
		}
		taken := len(input) - r.Len()
		if _, err := readProxyHeader(strings.NewReader(input[:taken-1])); err == nil {
			t.Fatalf("took %d bytes, which is more than the header", taken)
		}
	})
}
