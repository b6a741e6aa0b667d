package config

import (
	"errors"
	"math"
	"slices"
	"time"
)

const (
	keyMemoryRelative = "vm_memory_high_watermark.relative"
	keyMemoryAbsolute = "vm_memory_high_watermark.absolute"
	keyMemoryTotal    = "total_memory_available_override_value"
)

// A handler acts on one line of the file.
type handler func(*loader, entry) error

// keyGroup is a row of the table of keys. In a pattern, "*" stands for one
// segment of a key or the rest of one, and a final "**" for any number of
// segments, or none.
type keyGroup struct {
	handle   handler
	patterns []string
}

func row(handle handler, patterns ...string) keyGroup {
	return keyGroup{handle: handle, patterns: patterns}
}

// keys is every key that a file may hold. The first match decides.
var keys = []keyGroup{
	row(setting(setDataDir), "data_dir"),
	row(setting(addListener), "listeners.tcp.*"),
	row(setting(setMaxMessageSize), "max_message_size"),
	row(setting(setHeartbeat), "heartbeat"),
	row(setting(setChannelMax), "channel_max"),
	row(setting(setFrameMax), "frame_max"),
	row(setting(setHandshakeTimeout), "handshake_timeout"),
	row(setting(setConsumerTimeout), "consumer_timeout"),
	row(setting(setMemoryRelative), keyMemoryRelative),
	row(setting(setMemoryAbsolute), keyMemoryAbsolute),
	row(setting(setMemoryTotal), keyMemoryTotal),
	row(setting(setLogLevel), "log.console.level"),

	// Keys that are honoured with the one value that describes Kancil.
	row(only("true", refuseSecurity), "loopback_users.guest"),
	row(only("none", refuseSecurity), "listeners.ssl", "ssl_options"),
	row(only("false", refuseSecurity), "proxy_protocol"),
	row(only("/", refuseUnsupported), "default_vhost"),
	row(only("true", ignoreLogging), "log.console"),
	row(only("false", ignoreLogging), "log.file"),

	// Starting without these would give less protection than the file asks for.
	row(refuseSecurity,
		"default_user", "default_pass", "default_user_tags.*", "default_permissions.*", "default_users.**",
		"anonymous_login_user", "anonymous_login_pass", "loopback_users.**", "auth_*.**",
		"password_hashing_module", "credential_validator.*", "listeners.ssl.*", "ssl_*.**", "trust_store.**",
		"load_definitions", "definitions.**", "management.load_definitions",
		"management.ssl.**", "management.listener.ssl", "management.listener.ssl_opts.**", "management.oauth_*.**",
		"prometheus.ssl.**", "prometheus.authentication.*"),

	// Starting without these would quietly change what happens to messages.
	row(refuseUnsupported,
		"cluster_formation.**", "default_policies.**", "default_limits.**", "message_interceptors.**",
		"mqtt.**", "stomp.**", "web_mqtt.**", "web_stomp.**", "stream.**"),
	row(refuse("give the listener a name, as in listeners.tcp.default = 5672; Kancil needs at least one"), "listeners.tcp"),

	row(ignore("it tunes Erlang or RabbitMQ's internals"),
		"erlang.K", "hipe_compile", "net_ticktime", "distribution.listener.**", "sysmon_handler.**",
		"num_acceptors.tcp", "num_acceptors.ssl", "socket_writer.gc_threshold", "tcp_listen_options.**",
		"background_gc_enabled", "background_gc_target_interval", "delegate_count", "default_worker_pool_size",
		"vm_memory_high_watermark_paging_ratio", "vm_memory_calculation_strategy", "memory_monitor_interval",
		"mnesia_table_loading_retry_timeout", "mnesia_table_loading_retry_limit", "metadata_store.khepri.*",
		"queue_index_embed_msgs_below", "message_store_shutdown_timeout", "classic_queue.default_version",
		"mirroring_sync_batch_size", "mirroring_sync_max_throughput", "raft.**", "quorum_queue.**",
		"collect_statistics", "collect_statistics_interval", "vhost_restart_strategy", "initial_frame_max",
		"ranch_connection_max", "cluster_keepalive_interval", "cluster_partition_handling.**",
		"deprecated_features.permit.*"),
	row(ignoreLogging,
		"log.dir", "log.console.stdio", "log.console.use_colors", "log.console.color_esc_seqs.*",
		"log.console.formatter.**", "log.file.**", "log.syslog.**", "log.journald.**", "log.exchange.**",
		"log.default.**", "log.connection.**", "log.channel.**", "log.queue.**", "log.mirroring.**",
		"log.federation.**", "log.upgrade.**", "log.ra.**", "log.summarize_process_state",
		"log.error_logger_format_depth"),
	row(ignore("Kancil does not have this feature"),
		"disk_free_limit.absolute", "disk_free_limit.relative", "default_queue_type",
		"connection_max", "channel_max_per_node", "consumer_max_per_channel", "vhost_max",
		"cluster_queue_limit", "cluster_exchange_limit", "session_max_per_connection", "link_max_per_session",
		"cluster_name", "cluster_tags.*", "node_tags.*", "queue_master_locator", "queue_leader_locator",
		"reverse_dns_lookups", "product.name", "product.version", "motd_file",
		"management.**", "management_agent.*", "prometheus.**"),
}

var (
	refuseSecurity    = refuse("Kancil cannot honour this security setting, and will not start as if it did; remove the line to run without TLS and with only the user guest, from loopback")
	refuseUnsupported = refuse("Kancil does not have this feature; remove the line to run without it")
	ignoreLogging     = ignore("Kancil logs text to standard error, at log.console.level")
)

// setting is the handler of a key that takes effect.
func setting(set func(l *loader, value string) error) handler {
	return func(l *loader, e entry) error {
		value, err := expandVariables(e.value)
		if err != nil {
			return err
		}
		return set(l, value)
	}
}

// ignore is the handler of a key that is safe to run without.
func ignore(reason string) handler {
	return func(l *loader, e entry) error {
		l.notice(e.line, e.key, "has no effect: "+reason)
		return nil
	}
}

// refuse is the handler of a key that stops start-up.
func refuse(causeAndCure string) handler {
	return func(*loader, entry) error { return errors.New(causeAndCure) }
}

// only accepts one value, and hands any other to otherwise.
func only(value string, otherwise handler) handler {
	return func(l *loader, e entry) error {
		if e.value == value {
			return nil
		}
		return otherwise(l, e)
	}
}

func setDataDir(l *loader, value string) error {
	l.config.DataDir = l.resolvePath(value)
	return checkPath(value)
}

func addListener(l *loader, value string) error {
	addr, err := parseListener(value)
	if err != nil {
		return err
	}
	if slices.Contains(l.listeners, addr) {
		return errors.New("another listener has this address; remove one of them")
	}
	l.listeners = append(l.listeners, addr)
	return nil
}

func setMaxMessageSize(l *loader, value string) (err error) {
	l.config.MaxMessageBytes, err = parseProtocolSize(value, 1, maxMessageBytesMax)
	return err
}

func setHeartbeat(l *loader, value string) error {
	seconds, err := parseInteger(value, 0, int64(heartbeatMax/time.Second), "seconds")
	l.config.Heartbeat = time.Duration(seconds) * time.Second
	return err
}

func setChannelMax(l *loader, value string) error {
	channels, err := parseInteger(value, 0, math.MaxUint16, "channels")
	l.config.ChannelMax = uint16(channels)
	return err
}

func setFrameMax(l *loader, value string) error {
	bytes, err := parseProtocolSize(value, frameMaxMin, frameMaxMax)
	l.config.FrameMax = uint32(bytes)
	return err
}

func setHandshakeTimeout(l *loader, value string) error {
	milliseconds, err := parseInteger(value, 1, math.MaxInt32, "milliseconds")
	l.config.HandshakeTimeout = time.Duration(milliseconds) * time.Millisecond
	return err
}

func setConsumerTimeout(l *loader, value string) error {
	milliseconds, err := parseInteger(value, 0, 315_360_000_000, "milliseconds")
	l.config.ConsumerTimeout = time.Duration(milliseconds) * time.Millisecond
	return err
}

func setMemoryRelative(l *loader, value string) (err error) {
	l.memory.relative, err = parseFraction(value)
	return err
}

func setMemoryAbsolute(l *loader, value string) (err error) {
	l.memory.absoluteBytes, err = parseMemorySize(value)
	return err
}

func setMemoryTotal(l *loader, value string) (err error) {
	l.memory.totalBytes, err = parseMemorySize(value)
	return err
}

func setLogLevel(l *loader, value string) (err error) {
	l.config.LogLevel, err = parseLogLevel(value)
	return err
}
