package amqp

import (
	"net"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
)

// The addresses are only what a pipe claims: no socket is opened.
func TestGuestLogsInFromLoopbackAlone(t *testing.T) {
	tcp := func(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: 50000} }
	for peer, welcome := range map[net.Addr]bool{
		tcp("127.0.0.1"): true, tcp("127.8.9.10"): true, tcp("::1"): true, tcp("::ffff:127.0.0.1"): true,
		tcp("192.0.2.1"): false, tcp("2001:db8::1"): false, tcp("::ffff:192.0.2.1"): false, tcp("0.0.0.0"): false,
		&net.UnixAddr{Name: "127.0.0.1", Net: "unknown"}: false,
	} {
		t.Run(peer.String(), func(t *testing.T) {
			withServer(t, func(t *testing.T, s *Server) {
				methods := converse(t, s, peer, withHeader(opening()))
				switch last := methods[len(methods)-1].(type) {
				case *wire.ChannelOpenOk:
					if !welcome {
						t.Error("guest was let in")
					}
				case *wire.ConnectionClose:
					if welcome || last.ReplyCode != wire.AccessRefused || len(methods) != 2 {
						t.Errorf("method %d is %+v", len(methods), last)
					}
				default:
					t.Errorf("the last method is %v", last.ID())
				}
			})
		})
	}
}
