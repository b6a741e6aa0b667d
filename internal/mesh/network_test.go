package mesh

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestBytesCrossBothWaysAndCloseLosesNone(t *testing.T) {
	dialled, accepted := connect(t, member(), listenOn(t, member()))
	sent := make([]byte, 5<<20)
	must(rand.Read(sent))
	go func() {
		_, _ = io.CopyN(accepted, accepted, int64(len(sent))) // the comparison reports a failure
		_ = accepted.Close()
	}()
	go func() { _, _ = dialled.Write(sent) }()
	if got, err := io.ReadAll(dialled); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, %v", len(got), len(sent), err)
	}
}

func silentClient(t *testing.T, l net.Listener) net.Conn {
	c := tend(t, must(net.Dial("tcp", l.Addr().String())))
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		t.Fatal(err)
	}
	return c
}

func wantDropped(t *testing.T, c net.Conn) {
	t.Helper()
	if _, err := c.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the connection was kept: %v", err)
	}
}

func TestSilentClientsBlockNobody(t *testing.T) {
	n := member()
	n.handshakeTimeout, n.handshakesMax = time.Hour, 4
	l := listenOn(t, n)
	oldest := silentClient(t, l)
	for range 2 * n.handshakesMax {
		silentClient(t, l)
	}
	wantDropped(t, oldest)
	dialled, accepted := connect(t, member(), l)
	if accepted.RemoteAddr().String() != dialled.LocalAddr().String() {
		t.Errorf("accepted %v, which did no handshake", accepted.RemoteAddr())
	}
}

func TestHandshakesAreBoundedInTime(t *testing.T) {
	n := member()
	n.handshakeTimeout = time.Millisecond
	wantDropped(t, silentClient(t, listenOn(t, n)))

	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	if _, err := n.Dial(t.Context(), silent.Addr().String()); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want a time-out", err)
	}
}

func TestContextEndsAHandshake(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		c := must(silent.Accept())
		defer c.Close()
		_, _ = c.Read(make([]byte, 1)) // the handshake has begun
		cancel()
		_, _ = io.Copy(io.Discard, c)
	}()
	if _, err := member().Dial(ctx, silent.Addr().String()); !errors.Is(err, context.Canceled) || errors.Is(err, ErrUntrusted) {
		t.Errorf("got %v", err)
	}
}

func TestCloseInterruptsReadAndWrite(t *testing.T) {
	dialled, accepted := connect(t, member(), listenOn(t, member()))
	errs := make(chan error, 2)
	go func() {
		_, err := dialled.Read(make([]byte, 1))
		errs <- err
	}()
	go func() {
		_, err := dialled.Write(make([]byte, 64<<20)) // more than the sockets hold
		errs <- err
	}()
	must(accepted.Read(make([]byte, 1)))
	if err := dialled.Close(); err != nil {
		t.Error(err)
	}
	for range 2 {
		if err := <-errs; !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v, want net.ErrClosed", err)
		}
	}
}

func BenchmarkStream(b *testing.B) {
	for _, size := range []int{100, 4 << 10, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			dialled, accepted := connect(b, member(), listenOn(b, member()))
			done := make(chan struct{})
			go func() {
				defer close(done)
				buffer := make([]byte, 256<<10)
				for err := error(nil); err == nil; {
					_, err = accepted.Read(buffer)
				}
			}()
			chunk := make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				must(dialled.Write(chunk))
			}
			_ = dialled.Close()
			<-done
		})
	}
}

func BenchmarkWithSecret(b *testing.B) {
	for b.Loop() {
		must(WithSecret([]byte("0123456789abcdef"), discard))
	}
}
