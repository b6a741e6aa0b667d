package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// Files returns the files of the data directory by path.
func (b *Broker) Files() map[string]fs.FileInfo {
	b.t.Helper()
	files := map[string]fs.FileInfo{}
	err := filepath.WalkDir(b.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				files[path] = info
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // the broker removed it meanwhile
			return nil
		}
		return err
	})
	if err != nil {
		b.t.Fatalf("listing the data directory: %v", err)
	}
	return files
}

// DiskBytes returns the total size of the files in the data directory.
func (b *Broker) DiskBytes() int64 {
	b.t.Helper()
	var total int64
	for _, info := range b.Files() {
		total += info.Size()
	}
	return total
}

// PeakMemoryBytes returns the largest resident size that the broker has had. It
// reports false where that is unknown, or is inflated by the race detector.
func (b *Broker) PeakMemoryBytes() (int64, bool) {
	b.t.Helper()
	if runtime.GOOS != "linux" || raceDetector() {
		return 0, false
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.process.cmd.Process.Pid))
	if err != nil {
		b.t.Fatal(err)
	}
	_, rest, found := strings.Cut(string(status), "VmHWM:")
	if !found { // some sandboxes leave it out
		return 0, false
	}
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		b.t.Fatalf("reading VmHWM: %v", err)
	}
	return kibibytes << 10, true
}

// ProcessorTime returns what the broker has used since it started, or 0 where that is unknown.
func (b *Broker) ProcessorTime() time.Duration {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", b.process.cmd.Process.Pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	var user, system time.Duration
	if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err != nil {
		b.t.Fatalf("reading the processor time: %v", err)
	}
	return (user + system) * tick
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
