//go:build unix

package protocol

import (
	"os"
	"syscall"
	"testing"

	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/raw"
)

const (
	envFewFiles  = "KANCIL_TEST_FEW_FILES"
	openFilesMax = 128
)

// The broker is this binary run again, so this is where it gets its limit.
func init() {
	if os.Getenv(envFewFiles) != "" {
		if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFilesMax, Max: openFilesMax}); err != nil {
			panic(err)
		}
	}
}

func TestIdleSocketsLeaveStorageItsFileDescriptors(t *testing.T) {
	t.Setenv(envFewFiles, "1")
	b := harness.StartProcess(t)
	c := connect(t, b)
	q := c.queue()
	var last *raw.Conn
	for range openFilesMax + 2 {
		last = raw.Dial(t, b.Addr)
	}
	equal(t, "the last socket's fate", last.Refusal(), raw.Dropped)

	const messages = 40 // which fill several files, and call for a checkpoint
	body, before := string(noise(mib)), len(b.Files())
	for range messages {
		c.publish("", q, body)
	}
	equal(t, "storage made new files", len(b.Files()) > before, true)
	equal(t, "ready messages", c.inspect(q).Messages, messages)
}
