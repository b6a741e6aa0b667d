package amqp

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

const testFrameMax = 128 << 10

// withServer runs a test in a synctest bubble, with a server whose disk is in memory.
func withServer(t *testing.T, test func(t *testing.T, s *Server)) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		options := broker.OptionsFor("data", 64<<20, logger)
		options.FS = vfs.NewMem()
		options.CatalogFiles.FileBytes, options.StoreFiles.FileBytes = 16<<10, 16<<10
		b, err := broker.Open(options)
		if err != nil {
			t.Fatal(err)
		}
		s := NewServer(b, Options{MaxMessageBytes: 1 << 20, ChannelMax: 2047, FrameMax: testFrameMax,
			HandshakeTimeout: 10 * time.Second, ConnectionsMax: 10, Mechanisms: []string{"PLAIN", "AMQPLAIN"}, Logger: logger})
		defer func() {
			s.Close()
			if err := b.Close(); err != nil {
				t.Error(err)
			}
		}()
		test(t, s)
	})
}

// A disguised connection is a pipe that claims to have a peer.
type disguised struct {
	net.Conn
	peer net.Addr
}

func (d disguised) RemoteAddr() net.Addr { return d.peer }

// converse sends bytes over a pipe, lets some time pass, hangs up, and returns
// the methods that the server has sent. They must come in whole, valid frames.
func converse(t *testing.T, s *Server, peer net.Addr, input []byte) (methods []wire.Method) {
	client, server := net.Pipe()
	if peer != nil {
		server = disguised{server, peer}
	}
	s.ServeConn(server)
	var output bytes.Buffer
	go func() { _, _ = io.Copy(&output, client) }() // it ends when either side hangs up
	go func() { _, _ = client.Write(input) }()      // the server may hang up first
	time.Sleep(3 * time.Second)
	synctest.Wait()
	_ = client.Close() // a pipe has nothing to lose
	synctest.Wait()

	for rest := output.Bytes(); len(rest) > 0; {
		var frame wire.Frame
		n, err := frame.Parse(rest, testFrameMax)
		if n == 0 || err != nil {
			t.Fatalf("the server sent % x, which is no frame: %v", rest[:min(len(rest), 16)], err)
		}
		if rest = rest[n:]; frame.Type != wire.FrameMethod {
			continue
		}
		method := wire.NewMethod(wire.MethodID(binary.BigEndian.Uint32(frame.Payload)))
		if err := method.Decode(frame.Payload[4:]); err != nil {
			t.Fatalf("the server sent a malformed %v: %v", method.ID(), err)
		}
		methods = append(methods, method)
	}
	return methods
}

// A script is what a client sends.
type script []byte

func (s script) on(channel uint16, methods ...wire.Method) script {
	for _, m := range methods {
		s = m.Append(s, channel)
	}
	return s
}

func (s script) publish(exchange, key string, headers wire.Table, body string) script {
	s = s.on(1, &wire.BasicPublish{Exchange: []byte(exchange), RoutingKey: []byte(key), Mandatory: true})
	s = wire.AppendContentHeader(s, 1, uint64(len(body)), new(wire.Properties).AppendWithHeaders(nil, headers))
	return wire.AppendBody(s, 1, []byte(body), testFrameMax)
}

// opening logs in as guest and opens channel 1.
func opening() script {
	capabilities := wire.Table{}.Append("authentication_failure_close", wire.Bool(true)).Append("consumer_cancel_notify", wire.Bool(true))
	return script(nil).on(0,
		&wire.ConnectionStartOk{ClientProperties: wire.Table{}.Append("capabilities", wire.Nested(capabilities)), Mechanism: "PLAIN", Response: "\x00guest\x00guest"},
		&wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: testFrameMax},
		&wire.ConnectionOpen{VirtualHost: "/"},
	).on(1, &wire.ChannelOpen{})
}

func withHeader(frames script) []byte { return append([]byte(wire.ProtocolHeader), frames...) }
