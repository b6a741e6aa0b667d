package streams

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/generator"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// redisWindow is the generator's, for unconfirmed and for unacknowledged messages.
const redisWindow = 1000

// BenchmarkRedis is BenchmarkReplay's fill and group read on Redis Streams, which
// like Kancil syncs before it answers a write.
func BenchmarkRedis(b *testing.B) {
	if _, err := exec.LookPath("redis-server"); err != nil {
		b.Skip("redis-server is not on the PATH; on Debian, apt-get install redis-server")
	}
	eachSize(b, func(b *testing.B, count, bodyBytes int) {
		r := startRedis(b)
		generator.ReportRate(b, count, generator.Timed(b, func() error { return r.fill(count, bodyBytes) }), "fill/s")
		generator.ReportRate(b, count, generator.Timed(b, func() error { return r.readAsGroup(count) }), "group/s")
	})
}

// redis is a client that allocates nothing for a message. Its first error sticks.
type redis struct {
	socket net.Conn
	in     *bufio.Reader
	err    error
}

func startRedis(b *testing.B) *redis {
	b.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	addr := free.Addr().String()
	must(b, free.Close())
	_, port, err := net.SplitHostPort(addr)
	must(b, err)

	dir := b.TempDir()
	log := filepath.Join(dir, "log")
	// Snapshots and rewrites are off, since they would only slow it.
	server := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--logfile", log,
		"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--auto-aof-rewrite-percentage", "0")
	must(b, server.Start())
	b.Cleanup(func() {
		must(b, server.Process.Kill())
		_ = server.Wait() // it reports the kill
	})
	harness.Eventually(b, func() error { // and so the port is its own
		text, err := os.ReadFile(log)
		if err == nil && !bytes.Contains(text, []byte("Ready to accept connections")) {
			err = fmt.Errorf("redis-server is not ready:\n%s", text)
		}
		return err
	})
	socket, err := net.Dial("tcp", addr)
	must(b, err)
	b.Cleanup(func() { _ = socket.Close() }) // nothing is left to send
	must(b, socket.SetDeadline(time.Now().Add(generator.Lifetime)))
	return &redis{socket: socket, in: bufio.NewReaderSize(socket, 256<<10)}
}

// appendCommand starts a command that has some more arguments than those given.
func appendCommand(dst []byte, more int, words ...string) []byte {
	dst = fmt.Appendf(dst, "*%d\r\n", len(words)+more)
	for _, word := range words {
		dst = appendArgument(dst, []byte(word))
	}
	return dst
}

func appendArgument(dst, argument []byte) []byte {
	dst = strconv.AppendInt(append(dst, '$'), int64(len(argument)), 10)
	return append(append(append(dst, "\r\n"...), argument...), "\r\n"...)
}

func (r *redis) write(commands []byte) {
	if r.err == nil {
		_, r.err = r.socket.Write(commands)
	}
}

// header reads a line of a kind, and returns the number in it.
func (r *redis) header(kind byte) int {
	if r.err != nil {
		return 0
	}
	var line []byte
	if line, r.err = r.in.ReadSlice('\n'); r.err != nil {
		return 0
	}
	if line[0] != kind || line[1] == '-' {
		r.err = fmt.Errorf("redis answered %q, want a %q", line, kind)
		return 0
	}
	n, _ := strconv.Atoi(string(line[1 : len(line)-2])) // a status has none
	return n
}

// text reads a string, which is valid until the next read.
func (r *redis) text() (text []byte) {
	size := r.header('$')
	if r.err != nil {
		return nil
	}
	if text, r.err = r.in.Peek(size + len("\r\n")); r.err != nil {
		return nil
	}
	_, r.err = r.in.Discard(len(text))
	return text[:size]
}

func (r *redis) fill(count, bodyBytes int) error {
	body := make([]byte, bodyBytes)
	_, _ = rand.Read(body) // never fails
	const batchMax = redisWindow / 4
	add := appendCommand(nil, 0, "XADD", "s", "*", "b", string(body))
	batch := bytes.Repeat(add, batchMax)
	for sent, confirmed := 0, 0; confirmed < count && r.err == nil; {
		if n := min(batchMax, count-sent); n > 0 && sent+n-confirmed <= redisWindow {
			r.write(batch[:n*len(add)])
			sent += n
		} else {
			r.text()
			confirmed++
		}
	}
	return r.err
}

// readAsGroup sends the ack of each batch and the request for the next together.
func (r *redis) readAsGroup(count int) error {
	read := appendCommand(nil, 0, "XREADGROUP", "GROUP", "g", "c", "COUNT", strconv.Itoa(redisWindow), "STREAMS", "s", ">")
	r.write(append(appendCommand(nil, 0, "XGROUP", "CREATE", "s", "g", "0"), read...))
	r.header('+')
	var commands []byte
	for count > 0 && r.err == nil {
		r.header('*') // the streams
		r.header('*') // the one's name and entries
		r.text()
		n := r.header('*')
		commands = appendCommand(commands[:0], n, "XACK", "s", "g")
		for range n {
			r.header('*') // an entry's id and fields
			commands = appendArgument(commands, r.text())
			for range r.header('*') {
				r.text()
			}
		}
		if count -= n; count > 0 {
			commands = append(commands, read...)
		}
		r.write(commands)
		if acked := r.header(':'); r.err == nil && acked != n {
			return fmt.Errorf("redis acknowledged %d of %d entries", acked, n)
		}
	}
	return r.err
}
