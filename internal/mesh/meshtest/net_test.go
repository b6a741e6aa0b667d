package meshtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// must ends the tests if a step fails that is not the one under test.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connect returns the ends, on hosts a and b, of a new connection.
func connect(n *Net) (a, b net.Conn) {
	l := must(n.Host("b").Listen("b:0"))
	defer l.Close()
	return must(n.Host("a").Dial(context.Background(), l.Addr().String())), must(l.Accept())
}

func inBubble(t *testing.T, test func(t *testing.T, n *Net, a, b net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		n := New(1)
		a, b := connect(n)
		defer a.Close()
		defer b.Close()
		test(t, n, a, b)
	})
}

func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func reading(c net.Conn) <-chan error {
	return start(func() error { _, err := c.Read(make([]byte, 1)); return err })
}

func writing(c net.Conn, size int) <-chan error {
	return start(func() error { _, err := c.Write(make([]byte, size)); return err })
}

func dialling(ctx context.Context, n *Net, from, to string) <-chan error {
	host := n.Host(from)
	return start(func() error { _, err := host.Dial(ctx, to); return err })
}

func wantStalled(t *testing.T, calls ...<-chan error) {
	t.Helper()
	time.Sleep(time.Hour)
	for i, call := range calls {
		if len(call) > 0 {
			t.Fatalf("call %d returned %v", i, <-call)
		}
	}
}

func want(t *testing.T, err error, calls ...<-chan error) {
	t.Helper()
	for i, call := range calls {
		if got := <-call; !errors.Is(got, err) {
			t.Errorf("call %d returned %v, want %v", i, got, err)
		}
	}
}

func TestConnBehavesAsASocket(t *testing.T) {
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
		a, b = connect(New(1))
		return a, b, func() { _, _ = a.Close(), b.Close() }, nil
	})
}

func TestCutStallsOneDirectionUntilHealed(t *testing.T) {
	for _, heal := range []func(*Net){(*Net).HealAll, func(n *Net) { n.Heal("a", "b") }} {
		inBubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
			must(n.Host("b").Listen(":1"))
			must(a.Write([]byte("1")))
			n.Cut("a", "b")
			want(t, nil, reading(b), writing(b, 1), reading(a))
			must(a.Write([]byte("2")))
			_ = a.Close()
			read, dial := reading(b), dialling(t.Context(), n, "a", "b:1")
			wantStalled(t, read, dial)
			heal(n)
			want(t, nil, read, dial)
			want(t, io.EOF, reading(b))
		})
	}
}

func TestFullBufferBlocksTheWriter(t *testing.T) {
	inBubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		want(t, nil, writing(a, bufferBytes))
		write := writing(a, 1)
		wantStalled(t, write)
		want(t, nil, reading(b), write)

		_ = a.SetWriteDeadline(time.Now().Add(time.Second))
		want(t, os.ErrDeadlineExceeded, writing(a, 1))
		_ = a.SetWriteDeadline(time.Time{})

		n.Delay("b", "a", time.Second, time.Second)
		write = writing(a, 1)
		wantStalled(t, write)
		_ = b.Close()
		want(t, syscall.ECONNRESET, write)
	})
}

func TestConcurrentWritesDoNotMix(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *Net, a, b net.Conn) {
		const size = 3 * bufferBytes
		for _, letter := range []byte("xyz") {
			go func() { must(a.Write(bytes.Repeat([]byte{letter}, size))) }()
		}
		got := make([]byte, 3*size)
		must(io.ReadFull(b, got))
		if runs := len(slices.Compact(got)); runs != 3 {
			t.Errorf("three writes arrived in %d parts", runs)
		}
	})
}

func TestDelaysAreSeededAndKeepOrder(t *testing.T) {
	const least, most = 10 * time.Millisecond, 50 * time.Millisecond
	arrivals := func(seed uint64) (delays []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			n := New(seed)
			a, b := connect(n)
			n.Delay("a", "b", least, most)
			began := time.Now()
			go func() {
				for i := range byte(100) {
					must(a.Write([]byte{i}))
					time.Sleep(time.Millisecond)
				}
			}()
			for i := range byte(100) {
				var got [1]byte
				must(b.Read(got[:]))
				delay := time.Since(began) - time.Duration(i)*time.Millisecond
				if delays = append(delays, delay); got[0] != i || delay < least || delay > most {
					t.Errorf("byte %d came as number %d, after %v", got[0], i, delay)
				}
			}
		})
		return delays
	}
	if first := arrivals(1); !slices.Equal(first, arrivals(1)) || slices.Equal(first, arrivals(2)) {
		t.Error("the delays do not follow the seed")
	}
}

func TestResetLosesASuffix(t *testing.T) {
	const sent = "0123456789"
	lengths := map[int]bool{}
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			n := New(seed)
			a, b := connect(n)
			n.Delay("a", "b", time.Second, time.Second)
			n.Cut("b", "a")
			must(a.Write([]byte(sent)))
			must(b.Write([]byte(sent)))
			read := reading(a)
			synctest.Wait()
			n.Reset("b", "a")
			want(t, syscall.ECONNRESET, read, writing(a, 1), writing(b, 1))
			got, err := io.ReadAll(b)
			if lengths[len(got)] = true; !strings.HasPrefix(sent, string(got)) || !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("seed %d: read %q, %v", seed, got, err)
			}
		})
	}
	if len(lengths) != len(sent)+1 {
		t.Errorf("only these lengths survived: %v", lengths)
	}
}

func TestPowerOffIsSilentUntilTheHostIsBack(t *testing.T) {
	inBubble(t, func(t *testing.T, n *Net, a, b net.Conn) {
		old := n.Host("b")
		l := must(old.Listen("b:1"))
		own := []<-chan error{
			reading(b), start(func() error { _, err := l.Accept(); return err }), dialling(t.Context(), n, "b", "absent:1"),
		}
		n.Delay("b", "a", time.Second, time.Second)
		must(b.Write([]byte("lost in flight")))
		synctest.Wait()
		n.PowerOff("b")
		want(t, errPowerOff, append(own, writing(b, 1))...)
		_ = b.Close()

		want(t, nil, writing(a, bufferBytes))
		read, write, dial := reading(a), writing(a, 1), dialling(t.Context(), n, "a", "b:2")
		wantStalled(t, read, write, dial)
		n.Cut("b", "a")
		must(n.Host("b").Listen("b:1"))
		want(t, syscall.ECONNREFUSED, dial)
		wantStalled(t, read, write)
		n.HealAll()
		want(t, syscall.ECONNRESET, read, write)

		if _, err := old.Listen("b:3"); !errors.Is(err, errPowerOff) {
			t.Errorf("the previous life can listen: %v", err)
		}
		_ = l.Close()
		want(t, nil, dialling(t.Context(), n, "a", "b:1"))
	})
}

func TestListenAndDialFailAsWithTCP(t *testing.T) {
	inBubble(t, func(t *testing.T, n *Net, _, _ net.Conn) {
		l := must(n.Host("b").Listen("0.0.0.0:1"))
		for at, cause := range map[string]error{"b:1": syscall.EADDRINUSE, "a:2": syscall.EADDRNOTAVAIL} {
			if _, err := n.Host("b").Listen(at); !errors.Is(err, cause) {
				t.Errorf("%s: got %v, want %v", at, err, cause)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		want(t, context.DeadlineExceeded, dialling(ctx, n, "a", "absent:1"))

		var unaccepted net.Conn
		for range backlogMax {
			unaccepted = must(n.Host("a").Dial(t.Context(), "b:1"))
		}
		dial := dialling(t.Context(), n, "a", "b:1")
		wantStalled(t, dial)
		must(l.Accept())
		want(t, nil, dial)
		_ = l.Close()
		want(t, syscall.ECONNRESET, reading(unaccepted))
		want(t, syscall.ECONNREFUSED, dialling(t.Context(), n, "a", "b:1"))
	})
}

func TestClosedConnectionsAreForgotten(t *testing.T) {
	n := New(1)
	a, b := connect(n)
	_, _ = a.Close(), b.Close()
	if len(n.conns) != 0 {
		t.Errorf("%d ends are kept", len(n.conns))
	}
}

func TestHTTPWorks(t *testing.T) {
	inBubble(t, func(t *testing.T, n *Net, _, _ net.Conn) {
		n.Delay("a", "b", time.Millisecond, 20*time.Millisecond)
		server := &http.Server{ReadTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			must(w.Write(must(io.ReadAll(r.Body))))
		})}
		l := must(n.Host("b").Listen("b:80"))
		served := start(func() error { return server.Serve(l) })
		client := &http.Client{Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, to string) (net.Conn, error) { return n.Host("a").Dial(ctx, to) },
		}}
		for _, size := range []int{1, 1 << 20, 100} {
			sent := bytes.Repeat([]byte("k"), size)
			response := must(client.Post("http://b/", "text/plain", bytes.NewReader(sent)))
			if got := must(io.ReadAll(response.Body)); !bytes.Equal(got, sent) {
				t.Errorf("got %d bytes of %d", len(got), size)
			}
			_ = response.Body.Close()
		}
		_ = server.Close()
		want(t, http.ErrServerClosed, served)
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	near, far := connect(New(1))
	defer near.Close()
	go func() { _, _ = io.Copy(far, far) }()
	heartbeat := make([]byte, 64)
	b.ReportAllocs()
	for b.Loop() {
		must(near.Write(heartbeat))
		must(io.ReadFull(near, heartbeat))
	}
}
