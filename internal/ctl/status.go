package ctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/ctl/format"
)

var statusCommands = []command{
	{
		name: "status", summary: "Show the node's version, alarms, memory, disk, totals and listeners",
		banner: "Status of node {node} ...", run: status,
	},
	{
		name: "cluster_status", summary: "Show the cluster's nodes, alarms, leaders and replicas",
		banner: "Cluster status of node {node} ...", run: clusterStatus,
	},
	{
		name: "ping", summary: "Check that the broker answers", timeout: time.Minute,
		banner: "Will ping {node}. This only checks that the broker answers.", run: saying("Ping succeeded"),
	},
	{
		name: "version", summary: "Show this program's version", offline: true,
		run: func(c *call) error {
			c.succeed(fields{"value": format.JSON(c.process.Version)}, c.process.Version)
			return nil
		},
	},
	{
		name: "list_feature_flags", params: "[<column>...]", summary: "List feature flags",
		columns: plain("name state stability provided_by desc doc_url"),
		banner:  "Listing feature flags ...", run: lister("feature-flags", "name state"),
	},
}

// saying is the run of a command that is settled once the broker has answered.
func saying(template string) func(*call) error {
	return func(c *call) error {
		c.say(template)
		return nil
	}
}

type overview struct {
	ProductVersion  string     `json:"product_version"`
	RabbitMQVersion string     `json:"rabbitmq_version"`
	ClusterName     string     `json:"cluster_name"`
	Listeners       []listener `json:"listeners"`
	Totals          struct {
		Connections, Queues int
	} `json:"object_totals"`
}

type node struct {
	Name          string      `json:"name"`
	Running       bool        `json:"running"`
	PID           json.Number `json:"os_pid"`
	UptimeMillis  int64       `json:"uptime"`
	Processors    int         `json:"processors"`
	DataDir       string      `json:"db_dir"`
	MemoryUsed    int64       `json:"mem_used"`
	MemoryLimit   int64       `json:"mem_limit"`
	DiskFree      int64       `json:"disk_free"`
	DiskFreeLimit int64       `json:"disk_free_limit"`
	FilesUsed     int64       `json:"fd_used"`
	FilesLimit    int64       `json:"fd_total"`
	Partitions    []string    `json:"partitions"`
}

func (c *call) overview() (overview, error) {
	return api.Get[overview](c.ctx, c.client, api.Path{"overview"})
}

// survey is what both status commands read.
type survey struct {
	overview
	nodes  []node
	alarms []alarm
}

func (c *call) survey(alarmCheck string) (s survey, err error) {
	if s.overview, err = c.overview(); err != nil {
		return s, err
	}
	if s.nodes, err = api.Get[[]node](c.ctx, c.client, api.Path{"nodes"}); err != nil {
		return s, err
	}
	s.alarms, err = c.alarms(alarmCheck)
	return s, err
}

// page is a report in titled sections.
type page []string

func (p *page) section(title string, lines ...string) {
	if len(*p) > 0 {
		*p = append(*p, "")
	}
	if len(lines) == 0 {
		lines = []string{"(none)"}
	}
	*p = append(*p, title, "")
	for _, line := range lines {
		*p = append(*p, format.Escape(line))
	}
}

func each[T any](items []T, describe func(T) string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = describe(item)
	}
	return lines
}

func gigabytes(bytes int64) string { return fmt.Sprintf("%.4f gb", float64(bytes)/1e9) }

func status(c *call) error {
	s, err := c.survey("local-alarms")
	if err != nil {
		return err
	}
	vhosts, err := api.Get[[]named](c.ctx, c.client, api.Path{"vhosts"}, "name")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.nodes, func(n node) bool { return n.Name == c.broker.Node })
	if i < 0 {
		return fail(exitUnavailable, "Error:\nThe broker does not list its own node, {0}", c.broker.Node)
	}
	n, listeners := s.nodes[i], listenersOn(s.Listeners, c.broker.Node)
	var p page
	p.section("Runtime", "OS PID: "+n.PID.String(), fmt.Sprint("Uptime (seconds): ", n.UptimeMillis/1000),
		"Product name: "+c.broker.Product, "Product version: "+s.ProductVersion,
		"RabbitMQ version: "+s.RabbitMQVersion, "Node name: "+n.Name)
	p.section("Data directory", "Node data directory: "+n.DataDir)
	p.section("Alarms", each(s.alarms, alarm.String)...)
	p.section("Memory", "Total memory used: "+gigabytes(n.MemoryUsed), "Memory high watermark: "+gigabytes(n.MemoryLimit))
	p.section("File Descriptors", fmt.Sprintf("Total: %d, limit: %d", n.FilesUsed, n.FilesLimit))
	p.section("Free Disk Space", "Low free disk space watermark: "+gigabytes(n.DiskFreeLimit), "Free disk space: "+gigabytes(n.DiskFree))
	p.section("Totals", fmt.Sprint("Connection count: ", s.Totals.Connections),
		fmt.Sprint("Queue count: ", s.Totals.Queues), fmt.Sprint("Virtual host count: ", len(vhosts)))
	p.section("Listeners", each(listeners, listener.String)...)
	c.report(fields{
		"pid":                            format.JSON(n.PID),
		"uptime":                         format.JSON(n.UptimeMillis / 1000),
		"product_name":                   format.JSON(c.broker.Product),
		"product_version":                format.JSON(s.ProductVersion),
		"rabbitmq_version":               format.JSON(s.RabbitMQVersion),
		"data_directory":                 format.JSON(n.DataDir),
		"alarms":                         format.JSON(s.alarms),
		"memory":                         format.JSON(fields{"total": format.JSON(map[string]int64{"rss": n.MemoryUsed})}),
		"vm_memory_high_watermark_limit": format.JSON(n.MemoryLimit),
		"file_descriptors":               format.JSON(map[string]int64{"total_used": n.FilesUsed, "total_limit": n.FilesLimit}),
		"disk_free":                      format.JSON(n.DiskFree),
		"disk_free_limit":                format.JSON(n.DiskFreeLimit),
		"listeners":                      format.JSON(listenerObjects(listeners)),
		"totals": format.JSON(map[string]int{
			"connection_count": s.Totals.Connections, "queue_count": s.Totals.Queues, "virtual_host_count": len(vhosts),
		}),
	}, p...)
	return nil
}

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
}

var purposes = map[string]string{
	"amqp":             "AMQP 0-9-1",
	"amqp/ssl":         "AMQP 0-9-1 over TLS",
	"http":             "HTTP API",
	"https":            "HTTP API over TLS (HTTPS)",
	"http/prometheus":  "Prometheus exporter API over HTTP",
	"https/prometheus": "Prometheus exporter API over TLS (HTTPS)",
	"clustering":       "inter-node communication",
}

func (l listener) purpose() string { return cmp.Or(purposes[l.Protocol], l.Protocol) }

func (l listener) details() string {
	return l.Address + ", port: " + strconv.Itoa(l.Port) + ", protocol: " + l.Protocol + ", purpose: " + l.purpose()
}

func (l listener) String() string { return format.Escape("Interface: " + l.details()) }

func listenersOn(all []listener, node string) []listener {
	return slices.DeleteFunc(slices.Clone(all), func(l listener) bool { return l.Node != node })
}

func listenerObjects(listeners []listener) []fields {
	objects := make([]fields, len(listeners))
	for i, l := range listeners {
		objects[i] = fields{
			"node": format.JSON(l.Node), "interface": format.JSON(l.Address), "port": format.JSON(l.Port),
			"protocol": format.JSON(l.Protocol), "purpose": format.JSON(l.purpose()),
		}
	}
	return objects
}
