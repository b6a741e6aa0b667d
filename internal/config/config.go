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
	// LogJSON asks for logs in JSON instead of text.
	LogJSON bool

	// AMQPTLSAddrs are the addresses for AMQP over TLS, set up by AMQPTLS.
	AMQPTLSAddrs []string
	AMQPTLS      TLS
	// ProxyProtocol requires a PROXY header on every AMQP listener.
	ProxyProtocol bool
	// TLSHandshakeTimeout bounds the PROXY header and the TLS handshake together.
	TLSHandshakeTimeout time.Duration

	// HTTPAddrs are the addresses of the management API; empty means none.
	HTTPAddrs []string
	// HTTPOptional lets the broker start without one of those if it is taken. It
	// is for the default, which another broker on the machine may have.
	HTTPOptional bool
	// HTTPTLSAddrs are its addresses over TLS, set up by HTTPTLS.
	HTTPTLSAddrs []string
	HTTPTLS      TLS
	// HTTPPathPrefix is empty, or starts with a slash and does not end with one.
	HTTPPathPrefix string
	// HTTPHeaders are set on each of its responses, such as Strict-Transport-Security.
	HTTPHeaders map[string]string
	// HTTPSessionTimeout is how long a login to the console lasts.
	HTTPSessionTimeout time.Duration

	// MetricsAddrs are the addresses of the Prometheus endpoint; empty means none.
	MetricsAddrs []string
	// MetricsOptional is like HTTPOptional.
	MetricsOptional bool
	// MetricsTLSAddrs are its addresses over TLS, set up by MetricsTLS.
	MetricsTLSAddrs []string
	MetricsTLS      TLS
	// MetricsPerObject makes /metrics answer as /metrics/per-object does.
	MetricsPerObject bool
	// MetricsAuth requires a login for metrics.
	MetricsAuth bool

	// AuthMechanisms are offered in this order: PLAIN, AMQPLAIN or EXTERNAL.
	AuthMechanisms []string
	// CertLogin says where EXTERNAL finds the user's name.
	CertLogin CertLogin
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// PasswordRules hold for new passwords.
	PasswordRules PasswordRules

	// The user and the vhost that a new data directory starts with.
	DefaultUser        string
	DefaultPass        Secret
	DefaultUserTags    []string
	DefaultPermissions Permissions
	DefaultVhost       string

	// DefinitionsPaths are files, or folders of files, to import at start.
	DefinitionsPaths []string
	// DefinitionsSkipIfUnchanged skips an import that equals the last one.
	DefinitionsSkipIfUnchanged bool

	// DefaultQueueType is classic or quorum, for a vhost that names none.
	DefaultQueueType string
	// ClusterName is empty if the broker is to choose one.
	ClusterName string
	// Cluster names this node and the others.
	Cluster Cluster
	// DiskFreeLimitBytes is the free space below which publishers are blocked.
	DiskFreeLimitBytes int64
	// Limits on the node's connections, one channel's consumers and the number
	// of vhosts; 0 means no limit.
	ConnectionMax         int
	ConsumerMaxPerChannel int
	VhostMax              int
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

		AMQPTLS:             defaultTLS(),
		TLSHandshakeTimeout: 5 * time.Second,
		HTTPSessionTimeout:  8 * time.Hour,
		HTTPAddrs:           []string{"127.0.0.1:15672"},
		HTTPTLS:             defaultTLS(),
		MetricsAddrs:        []string{"127.0.0.1:15692"},
		MetricsTLS:          defaultTLS(),

		AuthMechanisms:     []string{"PLAIN", "AMQPLAIN"},
		CertLogin:          CertLogin{From: FromDistinguishedName, SANType: SANDNS},
		LoopbackUsers:      []string{guest},
		DefaultUser:        guest,
		DefaultPass:        guest,
		DefaultUserTags:    []string{"administrator"},
		DefaultPermissions: Permissions{Configure: ".*", Write: ".*", Read: ".*"},
		DefaultVhost:       "/",

		DefaultQueueType:   "classic",
		Cluster:            Cluster{TLS: defaultTLS(), Shards: defaultShards},
		DiskFreeLimitBytes: 256 << 20, // RabbitMQ's 50 MB leaves the store no room to compact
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
// paths, listeners and TLS to the code that opens them.
func (c Config) Validate() error {
	return errors.Join(
		checkField("MaxMessageBytes", c.MaxMessageBytes, 1, maxMessageBytesMax),
		checkField("Heartbeat", c.Heartbeat, 0, heartbeatMax),
		checkField("FrameMax", c.FrameMax, frameMaxMin, frameMaxMax),
		checkField("HandshakeTimeout", c.HandshakeTimeout, time.Millisecond, math.MaxInt64),
		checkField("MemoryBytes", c.MemoryBytes, memoryBytesMin, math.MaxInt64),
		checkField("ConsumerTimeout", c.ConsumerTimeout, 0, math.MaxInt64),
		checkField("TLSHandshakeTimeout", c.TLSHandshakeTimeout, time.Millisecond, math.MaxInt64),
		checkField("HTTPSessionTimeout", c.HTTPSessionTimeout, time.Second, math.MaxInt64),
		checkField("DiskFreeLimitBytes", c.DiskFreeLimitBytes, 0, math.MaxInt64),
		checkField("ConnectionMax", c.ConnectionMax, 0, math.MaxInt),
		checkField("ConsumerMaxPerChannel", c.ConsumerMaxPerChannel, 0, math.MaxInt),
		checkField("VhostMax", c.VhostMax, 0, math.MaxInt),
		checkChoice("DefaultQueueType", c.DefaultQueueType, queueTypes),
		c.validateAccess(),
		c.Cluster.Validate(),
	)
}

func checkChoice[T ~string](name string, value T, choices []T) error {
	_, err := parseChoice(string(value), choices...)
	return inField(name, err)
}

func inField(name string, err error) error {
	if err != nil {
		return fmt.Errorf("the setting %s: %w", name, err)
	}
	return nil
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
