package perf

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// preciseTimer sleeps on a timerfd. The runtime's timers wait in epoll, in
// whole milliseconds, and that lateness would be counted as the broker's.
type preciseTimer struct {
	fd   int
	file *os.File // owns fd
	stop func() bool
}

// newPreciseTimer returns a timer whose sleeps end early once ctx has ended.
func newPreciseTimer(ctx context.Context) (*preciseTimer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot create a timer: %w", err)
	}
	file := os.NewFile(uintptr(fd), "timerfd")
	stop := context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) }) // fails only once closed
	return &preciseTimer{fd: fd, file: file, stop: stop}, nil
}

func (t *preciseTimer) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil)
	if err == nil {
		var expirations [8]byte
		_, err = t.file.Read(expirations[:])
	}
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("cannot wait for a timer: %w", err)
	}
	return nil
}

func (t *preciseTimer) close() {
	t.stop()
	_ = t.file.Close() // it holds no data
}
