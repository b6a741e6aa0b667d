// Package config holds the broker's settings and reads them from a file in
// rabbitmq.conf's syntax.
//
// Invariant: every line of a file takes effect, is returned as a Notice, or is
// an error. No error or notice repeats a value, because it may be a secret.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// Bounds of the settings.
const (
	maxMessageBytesMax = 512 << 20
	frameMaxMin        = 4096 // the specification's frame-min-size
	frameMaxMax        = 1 << 20
	heartbeatMax       = math.MaxUint16 * time.Second // the width of the field in connection.tune
	memoryBytesMin     = 32 << 20
)

// Config is everything that a broker is started with. Begin with Default.
type Config struct {
	// DataDir holds definitions and messages.
	DataDir string
	// AMQPAddrs are the HOST:PORT addresses to listen on. An empty host means
	// every interface, and port 0 a free port.
	AMQPAddrs []string
	// MaxMessageBytes is the largest body accepted, at most 512 MiB.
	MaxMessageBytes int64
	// Heartbeat is the interval offered to clients; 0 offers none.
	Heartbeat time.Duration
	// ChannelMax bounds the channels of one connection; 0 means no limit.
	ChannelMax uint16
	// FrameMax is the largest frame offered to clients, from 4096 to 1 MiB.
	FrameMax uint32
	// HandshakeTimeout is how long a client may take to open its connection.
	HandshakeTimeout time.Duration
	// ConsumerTimeout is how long a consumer may hold a delivery; 0 is for ever.
	ConsumerTimeout time.Duration
	// MemoryBytes is the memory budget, at least 32 MiB.
	MemoryBytes int64
	// LogLevel is the least severe level that is logged.
	LogLevel slog.Level
}

// Default returns the settings of a broker that was given none. DataDir is
// empty if the user has no home directory.
func Default() Config {
	return defaults(hostMemoryBytes())
}

func defaults(totalMemoryBytes int64) Config {
	return Config{
		DataDir:          defaultDataDir(runtime.GOOS, os.Getenv),
		AMQPAddrs:        []string{"127.0.0.1:5672"},
		MaxMessageBytes:  128 << 20,
		Heartbeat:        60 * time.Second,
		ChannelMax:       2047,
		FrameMax:         131072,
		HandshakeTimeout: 10 * time.Second,
		MemoryBytes:      max(share(totalMemoryBytes, defaultMemoryShare), memoryBytesMin),
		LogLevel:         slog.LevelInfo,
	}
}

// defaultDataDir follows each system's convention for a user's application
// data. The standard library has it only for caches and configuration.
func defaultDataDir(goos string, getenv func(string) string) string {
	under := func(variable string, elements ...string) string {
		base := getenv(variable)
		if base == "" {
			return ""
		}
		return filepath.Join(base, filepath.Join(elements...))
	}
	switch {
	case goos == "windows":
		return under("LocalAppData", "Kancil")
	case goos == "darwin":
		return under("HOME", "Library", "Application Support", "Kancil")
	case filepath.IsAbs(getenv("XDG_DATA_HOME")): // XDG says to ignore a relative one
		return under("XDG_DATA_HOME", "kancil")
	default:
		return under("HOME", ".local", "share", "kancil")
	}
}

// Validate checks the bounds of a Config that a program filled in. It leaves
// DataDir and AMQPAddrs to the code that opens them.
func (c Config) Validate() error {
	return errors.Join(
		checkField("MaxMessageBytes", c.MaxMessageBytes, 1, maxMessageBytesMax),
		checkField("Heartbeat", c.Heartbeat, 0, heartbeatMax),
		checkField("FrameMax", c.FrameMax, frameMaxMin, frameMaxMax),
		checkField("HandshakeTimeout", c.HandshakeTimeout, time.Millisecond, math.MaxInt64),
		checkField("MemoryBytes", c.MemoryBytes, memoryBytesMin, math.MaxInt64),
	)
}

func checkField[T cmp.Ordered](name string, value, least, most T) error {
	switch {
	case value < least:
		return fmt.Errorf("the setting %s is %v; make it at least %v", name, value, least)
	case value > most:
		return fmt.Errorf("the setting %s is %v; make it at most %v", name, value, most)
	}
	return nil
}
