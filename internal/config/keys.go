package config

import (
	"slices"
	"sync"
)

const (
	keyMemoryRelative = "vm_memory_high_watermark.relative"
	keyMemoryAbsolute = "vm_memory_high_watermark.absolute"
	keyMemoryTotal    = "total_memory_available_override_value"
)

// keyGroup is a row of the table of keys. In a pattern, "*" stands for one
// segment of a key or the rest of one, and a final "**" for any number of
// segments, or none. A key that is accepted is spelt out up to the names that
// the user chooses, so that a misspelt one is caught.
type keyGroup struct {
	handle   handler
	patterns []string
}

// row also takes alternatives in braces, as a shell does.
func row(handle handler, patterns ...string) keyGroup {
	group := keyGroup{handle: handle}
	for _, pattern := range patterns {
		group.patterns = append(group.patterns, expandBraces(pattern)...)
	}
	return group
}

// keys is every key that a file may hold. The first match decides.
var keys = sync.OnceValue(func() []keyGroup {
	return slices.Concat(brokerKeys(), listenerKeys(), accessKeys(), clusterKeys(),
		tlsKeys(prefixAMQPTLS), tlsKeys(prefixHTTPTLS), tlsKeys(prefixOldHTTPTLS), tlsKeys(prefixMetricsTLS),
		absentKeys())
})

var (
	refuseSecurity    = refuse("Kancil cannot honour this security setting, and will not start as if it did; remove the line to run without it")
	refuseUnsupported = refuse("Kancil does not have this feature; remove the line to run without it")
	refuseAllButNone  = only("none", refuse("give none, or continue the key with a dot and a name"))
	ignoreInternal    = ignore("it tunes Erlang or RabbitMQ's internals")
	ignoreAbsent      = ignore("Kancil does not have this feature")
	ignoreLogging     = ignore("Kancil logs to standard error, at log.console.level")
)

func brokerKeys() []keyGroup {
	return []keyGroup{
		row(setting(setDataDir), "data_dir"),
		row(setting(setMaxMessageSize), "max_message_size"),
		row(setting(setHeartbeat), "heartbeat"),
		row(setting(setChannelMax), "channel_max"),
		row(setting(setFrameMax), "frame_max"),
		row(setting(setHandshakeTimeout), "handshake_timeout"),
		row(setting(setTLSHandshakeTimeout), "ssl_handshake_timeout"),
		row(setting(setConsumerTimeout), "consumer_timeout"),
		row(setting(setMemoryRelative), keyMemoryRelative),
		row(setting(setMemoryAbsolute), keyMemoryAbsolute),
		row(setting(setMemoryTotal), keyMemoryTotal),
		row(setting(setDiskRelative), keyDiskRelative),
		row(setting(setDiskAbsolute), keyDiskAbsolute),
		row(setting(setLogLevel), "log.console.level"),
		row(setting(setLogFormatter), "log.console.formatter"),
		row(setting(setDefaultQueueType), "default_queue_type"),
		row(field(parseName, func(c *Config) *string { return &c.ClusterName }), "cluster_name"),
		row(field(parseLimit, func(c *Config) *int { return &c.ConnectionMax }), "connection_max"),
		row(field(parseLimit, func(c *Config) *int { return &c.ConsumerMaxPerChannel }), "consumer_max_per_channel"),
		row(field(parseLimit, func(c *Config) *int { return &c.VhostMax }), "vhost_max"),

		row(setting(addDefinitionsPath), "load_definitions", "management.load_definitions", "definitions.local.path"),
		row(field(parseBool, func(c *Config) *bool { return &c.DefinitionsSkipIfUnchanged }), "definitions.skip_if_unchanged"),
		row(anyOf([]string{"local_filesystem", "local", "rabbit_definitions_import_local_filesystem"}, refuseRemoteDefinitions),
			"definitions.import_backend"),
		row(refuseRemoteDefinitions, "definitions.https.url", "definitions.tls.**"),
	}
}

var refuseRemoteDefinitions = refuse("Kancil imports definitions only from local_filesystem; download them and set definitions.local.path")

// absentKeys are those of RabbitMQ's keys that no setting stands behind.
func absentKeys() []keyGroup {
	const (
		category = "log.{connection,channel,queue,mirroring,federation,upgrade,ra,default}"
		output   = "log.{console,file,exchange,syslog}"
	)
	return []keyGroup{
		// Keys that are honoured with the one value that describes Kancil.
		row(only("true", ignoreLogging), "log.console"),
		row(only("false", ignoreLogging), "log.{file,exchange,syslog,journald}"),
		row(only("/metrics", ignore("metrics are at /metrics")), "prometheus.path"),
		row(only("true", refuseUnsupported), "queue_types.{classic,quorum,stream}.enabled"),
		row(only("false", refuseUnsupported), "prevent_startup_if_node_was_reset"),
		row(only("false", refuseSecurity),
			"management.{oauth_enabled,disable_basic_auth,require_auth_for_api_reference}",
			"management.restrictions.operator_policy_changes.disabled"),

		// Starting without these would give less protection than the file asks for.
		row(refuseSecurity, "default_users.**", "auth_{ldap,http,oauth2,cache}.**", "trust_store.**", "management.oauth_*.**"),

		// Starting without these would quietly change what happens to messages.
		row(refuseUnsupported,
			"default_policies.**", "default_limits.**", "message_interceptors.**",
			"mqtt.**", "stomp.**", "web_mqtt.**", "web_stomp.**", "stream.**"),

		row(ignoreInternal,
			"erlang.K", "hipe_compile", "net_ticktime", "distribution.listener.{interface,port_range.min,port_range.max}",
			"sysmon_handler.thresholds.{busy_processes,busy_ports}", "sysmon_handler.triggers.{port,distribution_port}",
			"sysmon_handler.triggers.process.{garbage_collection,long_scheduled_execution,heap_size}",
			"num_acceptors.{tcp,ssl}", "socket_writer.gc_threshold", "tcp_listen_options",
			"tcp_listen_options.{backlog,nodelay,buffer,delay_send,dontroute,exit_on_close,fd,keepalive,port,priority,tos}",
			"tcp_listen_options.{recbuf,sndbuf,send_timeout,send_timeout_close,linger.on,linger.timeout}",
			"tcp_listen_options.{high,low}_{watermark,msgq_watermark}",
			"background_gc_enabled", "background_gc_target_interval", "delegate_count", "default_worker_pool_size",
			"vm_memory_high_watermark_paging_ratio", "vm_memory_calculation_strategy", "memory_monitor_interval",
			"mnesia_table_loading_retry_{timeout,limit}", "metadata_store.khepri.default_timeout",
			"queue_index_embed_msgs_below", "message_store_shutdown_timeout", "classic_queue.default_version",
			"mirroring_sync_{batch_size,max_throughput}", "definitions.hashing.algorithm",
			"raft.{segment_max_entries,snapshot_chunk_size,data_dir}", "raft.wal_{max_size_bytes,max_entries,hibernate_after,max_batch_size}",
			"raft.adaptive_failure_detector.{poll_interval,scaling_factor,heartbeat_interval,detection_threshold}",
			"quorum_queue.{compute_checksums,initial_cluster_size,commands_soft_limit}",
			"quorum_queue.property_equivalence.relaxed_checks_on_redeclaration",
			"quorum_queue.continuous_membership_reconciliation.{enabled,auto_remove,interval,trigger_interval,target_group_size}",
			"collect_statistics", "collect_statistics_interval", "vhost_restart_strategy", "initial_frame_max",
			"ranch_connection_max", "cluster_keepalive_interval", "deprecated_features.permit.*",
			"{management.tcp,management.ssl,management.listener.server,prometheus.tcp,prometheus.ssl}."+
				"{compress,idle_timeout,inactivity_timeout,request_timeout,shutdown_timeout,max_keepalive}",
			"{management,prometheus}.ssl.backlog", "management.sample_retention_policies.{global,basic,detailed}.*",
			"management.{delegate_count,db_cache_multiplier,rates_mode,disable_stats,enable_queue_totals,http.max_body_size}",
			"management_agent.disable_metrics_collector", "shovel.{operating_mode,local.max_credit}",
			"federation.{queues,exchanges}.{connection_close_timeout,shutdown.link_batch_size,shutdown.timeout,shutdown.throttle_delay}"),
		row(ignoreLogging,
			"log.{dir,summarize_process_state,error_logger_format_depth}", "log.console.{stdio,use_colors}",
			"log.console.color_esc_seqs.{debug,info,notice,warning,error,critical,alert,emergency}",
			"log.{file,exchange,syslog}.{level,formatter}", "log.journald.{level,fields}",
			output+".formatter.{time_format,level_format,single_line,plaintext.format,json.field_map,json.verbosity_map}",
			category+".{level,file}", category+".rotation.{date,compress,size,count}", "log.file.rotation.{date,compress,size,count}",
			"log.syslog.{identity,facility,multiline_mode,ip,host,port,transport,protocol}",
			"log.syslog.ssl_options.{verify,fail_if_no_peer_cert,cacertfile,certfile,cert,keyfile,key.*,password,depth,crl_check,versions.*}",
			"log.syslog.ssl_options.{client_renegotiation,secure_renegotiate,dh,dhfile,honor_cipher_order,honor_ecc_order,log_alert,psk_identity,reuse_sessions}",
			"management.http_log_dir"),
		row(ignoreAbsent,
			"channel_max_per_node", "cluster_{queue,exchange}_limit", "session_max_per_connection", "link_max_per_session",
			"{cluster,node}_tags.*", "queue_{master,leader}_locator", "runtime_parameters.limits.*",
			"reverse_dns_lookups", "product.{name,version}", "motd_file", "exchange_types.local_random.enabled",
			"management.cors.{allow_origins,allow_origins.*,max_age}", "management.restrictions.quorum_queue_replica_operations.disabled",
			"{management_agent,prometheus}.filter_aggregated_queue_metrics_pattern", "shovel.topology.predeclared",
			"event_exchange.{vhost,protocol}", "tracing.{dir,username,password}", "aws.prefer_imdsv2"),
	}
}
