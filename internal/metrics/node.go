package metrics

import (
	"encoding/json"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/stats"
)

// processRegistry has the runtime's figures, and the process's memory and
// descriptors, whose usual names after this prefix are RabbitMQ's.
func processRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "rabbitmq"}))
	return registry
}

// node collects the figures that have one series, whatever the broker holds.
type node []prometheus.Metric

func (n *node) Describe(chan<- *prometheus.Desc) {}

func (n *node) Collect(into chan<- prometheus.Metric) {
	for _, m := range *n {
		into <- m
	}
}

func (n *node) addFloat(name, help string, value float64, labels prometheus.Labels) {
	kind := prometheus.GaugeValue
	if isCounter(name) {
		kind = prometheus.CounterValue
	}
	for label, text := range labels {
		labels[label] = amqpjson.UTF8(text)
	}
	*n = append(*n, prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value))
}

func (n *node) add(name, help string, value int64) { n.addFloat(name, help, float64(value), nil) }

func (n *node) addAMQP(name, help string, value int64) {
	n.addFloat(name, help, float64(value), prometheus.Labels{"protocol": "amqp091"})
}

func (c *scrape) writeNode() error {
	n, registry := new(node), prometheus.NewRegistry()
	all := prometheus.Gatherers{registry}
	if c.addIdentity(n); c.form != detailed {
		all = append(all, c.process)
		c.addResources(n)
		c.addObjects(n)
		c.addTraffic(n)
		c.addLinks(n)
		c.addCluster(n)
	}
	registry.MustRegister(n)
	families, err := all.Gather()
	for _, family := range families {
		if err == nil {
			_, err = expfmt.MetricFamilyToText(c.out, family)
		}
	}
	return err
}

func (c *scrape) addIdentity(n *node) {
	identity := prometheus.Labels{"rabbitmq_node": c.options.Node, "rabbitmq_cluster": c.broker.ClusterName(), "rabbitmq_endpoint": string(c.form)}
	var id string
	if p, _ := catalog.Get(c.broker.Catalog(), catalog.Parameter{Name: "internal_cluster_id"}); json.Unmarshal(p.Value, &id) == nil {
		identity["rabbitmq_cluster_permanent_id"] = id
	}
	version := c.options.Version
	n.addFloat("rabbitmq_identity_info", "The names of the node and its cluster.", 1, identity)
	n.addFloat("rabbitmq_build_info", "Kancil's version.", 1, prometheus.Labels{"rabbitmq_version": version, "prometheus_plugin_version": version})
	n.addFloat("kancil_build_info", "Kancil's version, and Go's.", 1, prometheus.Labels{"version": version, "go_version": runtime.Version()})
}

func (c *scrape) addResources(n *node) {
	n.addFloat("rabbitmq_erlang_uptime_seconds", "Time since the broker started.", time.Since(c.started).Seconds(), nil)
	n.add("rabbitmq_resident_memory_limit_bytes", "The memory budget.", c.options.MemoryBytes)
	n.add("rabbitmq_disk_space_available_bytes", "Room on the data directory's disk.", c.broker.DiskFreeBytes())
	n.add("rabbitmq_disk_space_available_limit_bytes", "The room below which publishers are blocked.", c.options.DiskFreeLimit)
	n.add("rabbitmq_alarms_free_disk_space_watermark", "1 while low disk blocks publishers.", oneIf(c.broker.Blocked()))
	n.add("rabbitmq_alarms_memory_used_watermark", "Always 0: short of memory, Kancil spills to disk instead.", 0)
	n.add("rabbitmq_alarms_file_descriptor_limit", "Always 0: short of descriptors, Kancil refuses new connections instead.", 0)

	count, seconds, buckets := c.broker.Syncs().Read()
	syncs := prometheus.NewDesc("kancil_sync_duration_seconds", "Time to write and sync one batch of messages.", nil, nil)
	*n = append(*n, prometheus.MustNewConstHistogram(syncs, count, seconds, buckets))
}

func (c *scrape) addObjects(n *node) {
	var queues, consumers, publishers int64
	if c.broker.Cluster() != nil {
		queues = int64(len(c.broker.Views())) // so that the sum over the nodes is right
	} else {
		for _, v := range c.broker.Catalog().VHosts() {
			queues += int64(v.QueueCount())
		}
	}
	for ch := range c.eachChannel {
		consumers, publishers = consumers+int64(ch.Consumers), publishers+oneIf(ch.Meter.Count(stats.Publish) > 0)
	}
	churn := c.broker.Churn()
	n.add("rabbitmq_queues", "Queues that this node runs.", queues)
	n.add("rabbitmq_connections", "Open connections.", churn.ConnectionsOpened-churn.ConnectionsClosed)
	n.add("rabbitmq_channels", "Open channels.", churn.ChannelsOpened-churn.ChannelsClosed)
	n.add("rabbitmq_consumers", "Consumers that exist.", consumers)
	n.addAMQP("rabbitmq_global_consumers", "Consumers that exist.", consumers)
	n.addAMQP("rabbitmq_global_publishers", "Open channels that have published.", publishers)

	n.add("rabbitmq_connections_opened_total", "Connections that were opened.", churn.ConnectionsOpened)
	n.add("rabbitmq_connections_closed_total", "Connections that have ended.", churn.ConnectionsClosed)
	n.add("rabbitmq_channels_opened_total", "Channels that were opened.", churn.ChannelsOpened)
	n.add("rabbitmq_channels_closed_total", "Channels that have ended.", churn.ChannelsClosed)
	n.add("rabbitmq_queues_declared_total", "Declares of queues, new or not.", churn.QueuesDeclared)
	n.add("rabbitmq_queues_created_total", "Queues that were made, or recovered at start.", churn.QueuesCreated)
	n.add("rabbitmq_queues_deleted_total", "Queues that were deleted.", churn.QueuesDeleted)
}

func (c *scrape) addTraffic(n *node) {
	const prefix = "rabbitmq_global_messages_"
	for _, f := range global {
		n.addAMQP(prefix+f.suffix, figureHelp[f.figure], c.totals[f.figure])
	}
	n.addAMQP(prefix+"delivered_total", "Deliveries of every kind.",
		c.totals[stats.Deliver]+c.totals[stats.DeliverNoAck]+c.totals[stats.Get]+c.totals[stats.GetNoAck])

	events := c.broker.Events()
	for event, name := range eventNames {
		n.addFloat("kancil_events_total", eventHelp, float64(events[event]), prometheus.Labels{"event": name})
	}
	for _, event := range []broker.Event{broker.DeadRejected, broker.DeadExpired, broker.DeadOverflowed, broker.DeadPoisoned} {
		n.add(prefix+eventNames[event]+"_total", "Messages that were dead-lettered for this reason.", int64(events[event]))
	}
}
