package generator

import (
	"bufio"
	"crypto/tls"
	"net"
)

// TLS is a Dialer whose sockets move a batch in each system call, as the plain
// ones do, where crypto/tls moves a record.
type TLS struct {
	Addr   string
	Config *tls.Config
}

// Dial implements Dialer.
func (d TLS) Dial() (net.Conn, error) {
	socket, err := net.Dial("tcp", d.Addr)
	if err != nil {
		return nil, err
	}
	config := d.Config.Clone()
	config.ServerName, _, _ = net.SplitHostPort(d.Addr) // Dial has checked it
	under := &buffered{socket, bufio.NewReaderSize(socket, 4*batchBytes), bufio.NewWriterSize(socket, 2*batchBytes)}
	return secured{tls.Client(under, config), under.out}, nil
}

// buffered lies under TLS.
type buffered struct {
	net.Conn
	in  *bufio.Reader
	out *bufio.Writer
}

func (c *buffered) Write(p []byte) (int, error) { return c.out.Write(p) }

func (c *buffered) Read(p []byte) (int, error) {
	if err := c.out.Flush(); err != nil { // for the handshake
		return 0, err
	}
	return c.in.Read(p)
}

// secured lies over it.
type secured struct {
	net.Conn
	out *bufio.Writer
}

func (c secured) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err == nil {
		err = c.out.Flush()
	}
	return n, err
}
