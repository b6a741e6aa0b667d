package api

import (
	"encoding/json"
	"os"
	"reflect"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	routing "github.com/kancilmq/kancil/internal/route"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/stats"
)

// rabbitMQVersion is the release whose API this is. Terraform's provider and
// other tools look at it before they use a feature.
const rabbitMQVersion = "4.2.5"

type overview struct {
	ProductName       string         `json:"product_name"`
	ProductVersion    string         `json:"product_version"`
	RabbitMQVersion   string         `json:"rabbitmq_version" doc:"The release of RabbitMQ whose API this is."`
	ManagementVersion string         `json:"management_version" doc:"The same."`
	ClusterName       string         `json:"cluster_name"`
	RatesMode         string         `json:"rates_mode" enum:"basic"`
	ExchangeTypes     []exchangeType `json:"exchange_types"`
	Objects           objectTotals   `json:"object_totals"`
	Lengths           lengths        `json:"queue_totals"`
	Stats             messageStats   `json:"message_stats"`
	Churn             churn          `json:"churn_rates"`
	Node              string         `json:"node,omitempty" doc:"Only for monitors."`
	Listeners         []listener     `json:"listeners,omitempty" doc:"Only for monitors."`
}

type exchangeType struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled"`
}

var exchangeTypes = each(append(routing.Kinds(), settings.DelayedExchange, settings.DeduplicatedExchange),
	func(kind string) exchangeType { return exchangeType{kind, true} })

type objectTotals struct {
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	Consumers   int `json:"consumers"`
	Exchanges   int `json:"exchanges"`
	Queues      int `json:"queues"`
}

// churn has the fields of broker.Churn.
type churn struct {
	ConnectionsOpened int64 `json:"connection_created"`
	ConnectionsClosed int64 `json:"connection_closed"`
	ChannelsOpened    int64 `json:"channel_created"`
	ChannelsClosed    int64 `json:"channel_closed"`
	QueuesCreated     int64 `json:"queue_created"`
	QueuesDeleted     int64 `json:"queue_deleted"`
	QueuesDeclared    int64 `json:"queue_declared"`
}

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     uint16 `json:"port"`
	TLS      bool   `json:"tls"`
}

func (c *call) listenerItem(l Listener) listener {
	host, port := hostAndPort(l.Addr)
	return listener{c.options.Node, l.Protocol, host, port, l.CertificateExpiry != nil}
}

// activity is one node's part of the overview.
type activity struct {
	Objects   objectTotals // those that are per node
	Churn     churn
	Listeners []listener
	Meters    readings
}

var activityInquiry = inquiry[nothing, activity]{"activity", func(c *call, _ nothing) (activity, error) {
	a := activity{Churn: churn(c.broker.Churn())}
	for _, s := range keep(c.broker.Connections(), c.mayWatch) {
		a.Objects.Connections++
		for _, ch := range s.Client().Channels() {
			a.Objects.Channels++
			a.Objects.Consumers += ch.Consumers
		}
	}
	if c.is(monitors) {
		a.Listeners, a.Meters = each(c.options.Listeners, c.listenerItem), readings{c.history.trim(c.catalog.Meter.ReadSum())}
		return a, nil
	}
	vhosts, err := c.vhosts()
	a.Meters = each(vhosts, func(v *catalog.VHost) stats.Reading { return c.history.trim(v.Meter.ReadSum()) })
	return a, err
}}

func (c *call) showOverview() (overview, error) {
	o := overview{
		ProductName: "Kancil", ProductVersion: c.options.Version, RabbitMQVersion: rabbitMQVersion, ManagementVersion: rabbitMQVersion,
		ClusterName: c.broker.ClusterName(), RatesMode: "basic", ExchangeTypes: exchangeTypes,
	}
	vhosts, err := c.vhosts()
	if err != nil {
		return o, err
	}
	for _, v := range vhosts {
		o.Objects.Queues += v.QueueCount()
		for range v.Exchanges() {
			o.Objects.Exchanges++
		}
	}
	if c.is(monitors) {
		o.Node = c.options.Node
	}
	var meters readings
	all, err := activityInquiry.askAll(c, false)
	for _, a := range all {
		addCounts(&o.Objects, a.Objects)
		addCounts(&o.Churn, a.Churn)
		o.Listeners, meters = append(o.Listeners, a.Listeners...), append(meters, a.Meters...)
	}
	o.Lengths, o.Stats = meters.lengths(c.history), meters.messageStats(c.history)
	return o, err
}

// addCounts adds up structs whose fields are all signed integers.
func addCounts[T objectTotals | churn](sum *T, more T) {
	to, from := reflect.ValueOf(sum).Elem(), reflect.ValueOf(more)
	for i := range to.NumField() {
		to.Field(i).SetInt(to.Field(i).Int() + from.Field(i).Int())
	}
}

type node struct {
	Name    string `json:"name"`
	Type    string `json:"type" enum:"disc"`
	Running bool   `json:"running" doc:"One that is down has only a name and a type besides."`
	*nodeFigures
}

func (n node) place() place { return placeOf(n.Name) }

func downNode(name string) node { return node{Name: name, Type: "disc"} }

type nodeFigures struct {
	Drained         bool           `json:"being_drained"`
	Partitions      []string       `json:"partitions"`
	PID             string         `json:"os_pid"`
	Uptime          int64          `json:"uptime" doc:"Milliseconds."`
	Processors      int            `json:"processors"`
	DataDir         string         `json:"db_dir"`
	MemoryUsed      uint64         `json:"mem_used" doc:"The bytes that the process holds from the system."`
	MemoryLimit     int64          `json:"mem_limit" doc:"The memory budget."`
	MemoryAlarm     bool           `json:"mem_alarm" doc:"Always false: short of memory, Kancil spills to disk and slows publishers."`
	DiskFree        int64          `json:"disk_free"`
	DiskFreeLimit   int64          `json:"disk_free_limit"`
	DiskAlarm       bool           `json:"disk_free_alarm"`
	DescriptorsUsed int            `json:"fd_used,omitempty" doc:"Absent where the system does not tell."`
	DescriptorsMax  int            `json:"fd_total"`
	ExchangeTypes   []exchangeType `json:"exchange_types"`
	RabbitMQVersion string         `json:"rabbitmq_version"`
	churn
}

func (c *call) nodeItem() node {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	o := &c.options
	self, _ := c.member(o.Node)
	return node{o.Node, "disc", true, &nodeFigures{
		Drained: self.Drained, Partitions: []string{}, PID: strconv.Itoa(os.Getpid()),
		Uptime: time.Since(c.started).Milliseconds(), Processors: runtime.GOMAXPROCS(0), DataDir: o.DataDir,
		MemoryUsed: memory[0].Value.Uint64() - memory[1].Value.Uint64(), MemoryLimit: o.MemoryBytes,
		DiskFree: c.broker.DiskFreeBytes(), DiskFreeLimit: o.DiskFreeLimit, DiskAlarm: c.broker.DiskAlarm(),
		DescriptorsUsed: descriptorsUsed(), DescriptorsMax: o.DescriptorsMax,
		ExchangeTypes: exchangeTypes, RabbitMQVersion: rabbitMQVersion, churn: churn(c.broker.Churn()),
	}}
}

// descriptorsUsed returns 0 if the system does not tell.
func descriptorsUsed() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}

func (c *call) listNodes() (listing[node, node], error) {
	nodes := []node{c.nodeItem()}
	for _, m := range c.members() {
		if c.share.rest && m.Name != c.options.Node && !slices.Contains(c.share.answered, m.Name) {
			nodes = append(nodes, downNode(m.Name))
		}
	}
	return itemsOf(nodes, func(n node) string { return n.Name }), nil
}

func (c *call) isNode() bool { return c.path["node"] == c.options.Node }

// showNode is called for another only if that is down.
func (c *call) showNode() (node, error) {
	if c.isNode() {
		return c.nodeItem(), nil
	}
	if m, found := c.member(c.path["node"]); found {
		return downNode(m.Name), nil
	}
	return node{}, errNotFound
}

type clusterName struct {
	Name string `json:"name" required:"true"`
}

func (c *call) showClusterName() (clusterName, error) {
	return clusterName{c.broker.ClusterName()}, nil
}

func (c *call) putClusterName(n clusterName) error {
	value, _ := json.Marshal(n.Name) // cannot fail for a string
	_, err := c.catalog.Put(catalog.Parameter{Name: catalog.ClusterName, Value: value})
	return err
}

// featureFlags are RabbitMQ's flags for what Kancil always has.
var featureFlags = []string{"detailed_queues_endpoint", "implicit_default_bindings", "quorum_queue", "stream_queue", "user_limits", "virtual_host_metadata"}

type featureFlag struct {
	Name       string `json:"name"`
	State      string `json:"state" enum:"enabled"`
	Stability  string `json:"stability" enum:"required"`
	ProvidedBy string `json:"provided_by"`
}

func (*call) listFeatureFlags() (listing[featureFlag, featureFlag], error) {
	flags := each(featureFlags, func(name string) featureFlag { return featureFlag{name, "enabled", "required", "kancil"} })
	return itemsOf(flags, func(f featureFlag) string { return f.Name }), nil
}

func (c *call) enableFeatureFlag() error {
	if !slices.Contains(featureFlags, c.path["name"]) {
		return badRequest("unsupported")
	}
	return nil
}

type deprecatedFeature struct {
	Name string `json:"name"`
}

func (*call) listDeprecatedFeatures() ([]deprecatedFeature, error) { return []deprecatedFeature{}, nil }

func (*call) showVersion() (string, error) { return rabbitMQVersion, nil }

func (c *call) showDescription() (json.RawMessage, error) { return c.description() }

func (c *call) shutdown() error {
	c.options.Logger.Info("shutting down on request", "user", c.user.Name())
	c.options.Shutdown()
	return nil
}
