package listen

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

const batchPlainBytes = batchBytes - recordBytes

// A spy counts the writes to a socket, or holds them back.
type spy struct {
	*net.TCPConn
	writes int
	held   *bytes.Buffer
}

func (s *spy) Write(p []byte) (int, error) {
	if s.writes++; s.held != nil {
		return s.held.Write(p)
	}
	return s.TCPConn.Write(p)
}

// ends are the two sides of a connection before its handshake.
type ends struct {
	server, client             *spy
	serverConfig, clientConfig *tls.Config
}

func newEnds(tb testing.TB) ends {
	root, l := issue("root", nil), open(tb, Options{})
	return ends{
		client:       &spy{TCPConn: dial(tb, l).(*net.TCPConn)},
		server:       &spy{TCPConn: tend(tb, must(l.Accept())).(*net.TCPConn)},
		serverConfig: must(LoadTLS(install(tb, tb.TempDir(), issue("server", root), root), discard)).server,
		clientConfig: clientConfig(root),
	}
}

func (e ends) shakeHands(tb testing.TB) (*TLSConn, *tls.Conn) {
	client, done := tls.Client(e.client, e.clientConfig), make(chan error, 1)
	go func() { done <- client.Handshake() }()
	server := must(acceptTLS(e.server, e.serverConfig))
	check(tb, <-done)
	return server, client
}

func TestReadReturnsAllWholeRecordsAndWaitsForNoMore(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("reads are not batched")
	}
	e := newEnds(t)
	server, client := e.shakeHands(t)
	e.client.held = new(bytes.Buffer)
	for range 21 {
		must(client.Write(make([]byte, 500)))
	}
	records, p := e.client.held.Bytes(), make([]byte, 1<<20)
	must(e.client.TCPConn.Write(records[:len(records)-7]))
	check(t, server.AwaitInput())
	if n, err := server.Read(p); n != 20*500 || err != nil {
		t.Fatalf("got %d bytes, %v; want twenty records", n, err)
	}

	check(t, server.SetReadDeadline(time.Now()))
	if _, err := server.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("past the deadline: %v", err)
	}
	if server.transport.input != nil || server.transport.output != nil {
		t.Error("an idle connection holds a buffer")
	}
	check(t, server.SetReadDeadline(time.Now().Add(patience)))
	must(e.client.TCPConn.Write(records[len(records)-7:]))
	if n, err := server.Read(p); n != 500 || err != nil {
		t.Fatalf("got %d bytes, %v; want the last record", n, err)
	}
}

func TestWriteSendsManyRecordsAtOnce(t *testing.T) {
	e := newEnds(t)
	server, _ := e.shakeHands(t)
	e.server.held, e.server.writes = new(bytes.Buffer), 0
	if n, err := server.Write(make([]byte, 2*batchPlainBytes)); n != 2*batchPlainBytes || err != nil || e.server.writes != 2 {
		t.Errorf("wrote %d bytes in %d calls, %v; want 2 calls", n, e.server.writes, err)
	}
}

func TestBulkWriteIsOneWriteToTheSocket(t *testing.T) {
	e, done := newEnds(t), make(chan error, 1)
	go func() { done <- tls.Server(e.server, e.serverConfig).Handshake() }()
	client := must(handshake(e.client, tls.Client, e.clientConfig, bulkBatchBytes))
	check(t, <-done)
	for _, size := range []int{100, recordBytes + 1, 1<<20 + 100, bulkBatchBytes - recordBytes} {
		e.client.held, e.client.writes = new(bytes.Buffer), 0
		if n, err := client.Write(make([]byte, size)); n != size || err != nil || e.client.writes != 1 {
			t.Errorf("wrote %d bytes of %d in %d calls, %v", n, size, e.client.writes, err)
		}
	}
}

func TestEchoIsExactWhateverTheSizes(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		e := newEnds(t)
		e.clientConfig.MaxVersion = version
		server, client := e.shakeHands(t)
		sent := make([]byte, 8<<20)
		must(rand.NewChaCha8([32]byte{}).Read(sent))
		size := func(r *rand.Rand) int { return 1 + r.IntN(1<<r.IntN(21)) }
		var both sync.WaitGroup
		both.Go(func() {
			for r, rest := rand.New(rand.NewPCG(1, 1)), sent; len(rest) > 0; {
				rest = rest[must(client.Write(rest[:min(size(r), len(rest))])):]
			}
			if err := client.CloseWrite(); err != nil {
				t.Error(err)
			}
		})
		both.Go(func() {
			for r, p := rand.New(rand.NewPCG(2, 2)), make([]byte, 1<<20); ; {
				n, err := server.Read(p[:size(r)])
				if err != nil {
					if closeErr := server.CloseWrite(); !errors.Is(err, io.EOF) || closeErr != nil {
						t.Error(err, closeErr)
					}
					return
				}
				must(server.Write(p[:n]))
			}
		})
		if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%s: got %d bytes back, %v", tls.VersionName(version), len(got), err)
		}
		both.Wait()
	}
}

func TestDamagedRecordFailsAfterTheGoodOnes(t *testing.T) {
	e := newEnds(t)
	server, client := e.shakeHands(t)
	e.client.held = new(bytes.Buffer)
	must(client.Write([]byte("good")))
	must(client.Write([]byte("bad")))
	records := e.client.held.Bytes()
	records[len(records)-1]++
	must(e.client.TCPConn.Write(records))
	if got, err := io.ReadAll(server); string(got) != "good" || err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCloseEndsAWriteToAPeerThatDoesNotRead(t *testing.T) {
	server, client := newEnds(t).shakeHands(t)
	failed := make(chan error)
	go func() {
		_, err := server.Write(make([]byte, 64<<20))
		failed <- err
	}()
	must(client.Read(make([]byte, 1)))
	_ = server.Close() // its alert may not get through
	if err := <-failed; !errors.Is(err, net.ErrClosed) {
		t.Errorf("the write ended with %v", err)
	}
}

// benchmarkServers times the server's end alone. Its peer only moves ciphertext,
// since a client that used crypto/tls would be the slower end and hide it.
func benchmarkServers(b *testing.B, run func(b *testing.B, server net.Conn, client *tls.Conn, socket *spy)) {
	b.Run("cryptotls", func(b *testing.B) {
		e := newEnds(b)
		server, client, done := tls.Server(e.server, e.serverConfig), tls.Client(e.client, e.clientConfig), make(chan error, 1)
		go func() { done <- client.Handshake() }()
		check(b, errors.Join(server.Handshake(), <-done))
		run(b, server, client, e.client)
	})
	b.Run("batched", func(b *testing.B) {
		e := newEnds(b)
		server, client := e.shakeHands(b)
		run(b, server, client, e.client)
	})
}

func BenchmarkRead(b *testing.B) {
	benchmarkServers(b, func(b *testing.B, server net.Conn, client *tls.Conn, socket *spy) {
		plain, p, reads := make([]byte, 4<<20), make([]byte, batchBytes), 0
		socket.held = new(bytes.Buffer)
		b.SetBytes(int64(len(plain)))
		for b.Loop() {
			b.StopTimer()
			must(client.Write(plain))
			b.StartTimer()
			var peer sync.WaitGroup
			peer.Go(func() { must(socket.held.WriteTo(socket.TCPConn)) })
			for left := len(plain); left > 0; reads++ {
				left -= must(server.Read(p))
			}
			peer.Wait()
		}
		b.ReportMetric(float64(b.N*len(plain)/1024)/float64(reads), "KiB/read")
	})
}

func BenchmarkWrite(b *testing.B) {
	benchmarkServers(b, func(b *testing.B, server net.Conn, _ *tls.Conn, socket *spy) {
		var peer sync.WaitGroup
		peer.Go(func() {
			for p, err := make([]byte, batchBytes), error(nil); err == nil; {
				_, err = socket.Read(p)
			}
		})
		plain := make([]byte, batchPlainBytes)
		b.SetBytes(int64(len(plain)))
		for b.Loop() {
			must(server.Write(plain))
		}
		check(b, server.Close())
		peer.Wait()
	})
}
