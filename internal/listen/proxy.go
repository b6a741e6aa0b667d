package listen

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/pires/go-proxyproto"
)

var errNoProxyHeader = errors.New("there is no PROXY header; connect through the proxy, or turn proxy_protocol off")

// Proxied reports whether a connection began with a PROXY header. Its
// RemoteAddr is then only what the sender claims, and proves no loopback.
func Proxied(conn net.Conn) bool {
	if secure, ok := conn.(*TLSConn); ok {
		conn = secure.transport.socket
	}
	_, ok := conn.(*proxiedConn)
	return ok
}

// A proxiedConn is the socket itself, with the addresses from the header.
type proxiedConn struct {
	*net.TCPConn
	remote, local net.Addr
}

func (c *proxiedConn) RemoteAddr() net.Addr { return c.remote }
func (c *proxiedConn) LocalAddr() net.Addr  { return c.local }

func acceptProxied(tcp *net.TCPConn) (socket, error) {
	header, err := readProxyHeader(tcp)
	if err != nil {
		return nil, fmt.Errorf("PROXY protocol: %w", err)
	}
	c := &proxiedConn{TCPConn: tcp, remote: tcp.RemoteAddr(), local: tcp.LocalAddr()}
	if source, destination, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		c.remote, c.local = source, destination
	}
	return c, nil
}

// readProxyHeader takes the header from r and not a byte more. Left to itself,
// the library reads ahead, which would bar direct use of the socket afterwards,
// and refuses a text header that arrives in two pieces.
func readProxyHeader(r io.Reader) (*proxyproto.Header, error) {
	const (
		textBytesMax = 107
		fixedBytes   = 16 // of a binary header; the last two are the length of the rest
	)
	var header []byte
	extendTo := func(size int) error {
		had := len(header)
		header = append(header, make([]byte, size-had)...)
		_, err := io.ReadFull(r, header[had:])
		return err
	}
	err := extendTo(len(proxyproto.SIGV1))
	switch {
	case err != nil:
	case bytes.Equal(header, proxyproto.SIGV1):
		for err == nil && header[len(header)-1] != '\n' && len(header) < textBytesMax {
			err = extendTo(len(header) + 1)
		}
	case bytes.HasPrefix(proxyproto.SIGV2, header):
		if err = extendTo(fixedBytes); err != nil {
			break
		}
		rest := binary.BigEndian.Uint16(header[fixedBytes-2:])
		if rest > proxyproto.MaxV2HeaderSize {
			return nil, fmt.Errorf("the header has %d bytes of fields; have the proxy send at most %d", rest, proxyproto.MaxV2HeaderSize)
		}
		err = extendTo(fixedBytes + int(rest))
	default:
		err = errNoProxyHeader
	}
	if err != nil {
		return nil, err
	}
	return proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(header), len(header)))
}
