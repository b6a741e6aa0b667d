package broker

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Client is the connection behind a session. Any goroutine may call it, and
// it does not wait.
type Client interface {
	// Close has the connection closed soon.
	Close(reason *wire.Error)
	// Nudge says that the broker may no longer be blocked.
	Nudge()

	Describe() ClientInfo
	Channels() []ChannelInfo
}

// ClientInfo is a connection at one moment.
type ClientInfo struct {
	Name        string
	Node        string // empty for this one; of another, only Name and Peer are known
	Protocol    string
	Peer, Local net.Addr
	ConnectedAt time.Time
	Mechanism   string
	Properties  wire.Table           // that the client announced
	TLS         *tls.ConnectionState // or nil
	Heartbeat   time.Duration
	FrameMax    int
	ChannelMax  int
	Channels    int
	Blocked     bool // it has published during an alarm
}

// ChannelInfo is a channel at one moment.
type ChannelInfo struct {
	Number         uint16
	Consumers      int
	Unacked        int
	Unconfirmed    int
	Prefetch       int
	GlobalPrefetch int
	Confirming     bool
	Transactional  bool
	Meter          *stats.Meter
}

// Churn counts what has come and gone since the broker started.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed int64
	ChannelsOpened, ChannelsClosed       int64
	QueuesCreated, QueuesDeleted         int64
	QueuesDeclared                       int64 // whether or not they existed
}

// connections is the sessions that have a client, with the counts that limits need.
type connections struct {
	mu     sync.Mutex
	all    map[*Session]struct{}
	counts map[catalog.Limit]int // by the limit that bounds each
	churn  Churn
}

func (c *connections) addLocked(limit catalog.Limit, n int) {
	if c.counts[limit] += n; c.counts[limit] == 0 {
		delete(c.counts, limit)
	}
}

func (c *connections) count(event *int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*event++
}

func (s *Session) limits() (ofVHost, ofUser, channels catalog.Limit) {
	return catalog.Limit{VHost: s.vhost.Name(), Name: catalog.MaxConnections},
		catalog.Limit{User: s.user.name, Name: catalog.MaxConnections}, catalog.Limit{User: s.user.name, Name: catalog.MaxChannels}
}

// Connect lists the session as a client's connection, within the limits.
func (s *Session) Connect(client Client) error {
	b, c := s.broker, &s.broker.connections
	ofVHost, ofUser, _ := s.limits()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(b.Serving(), s.checkAdmitted()); err != nil { // again, so that no revocation misses it
		return err
	}
	if limit, reached := b.catalog.Reached(ofVHost, c.counts[ofVHost]); reached {
		return wire.Errorf(wire.NotAllowed, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", s.vhost.Name(), s.user.name, limit)
	}
	if limit, reached := b.catalog.Reached(ofUser, c.counts[ofUser]); reached {
		return wire.Errorf(wire.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", s.user.name, limit)
	}
	s.client, c.all[s] = client, struct{}{}
	s.heeded.Store(s.user.Grant(s.vhost))
	c.addLocked(ofVHost, 1)
	c.addLocked(ofUser, 1)
	c.churn.ConnectionsOpened++
	return nil
}

func (s *Session) disconnected() {
	s.CloseChannels(s.channels)
	c := &s.broker.connections
	ofVHost, ofUser, _ := s.limits()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.all, s)
	c.addLocked(ofVHost, -1)
	c.addLocked(ofUser, -1)
	c.churn.ConnectionsClosed++
}

// OpenChannel counts a channel, within the user's limit, and attaches its meter.
func (s *Session) OpenChannel(meter *stats.Meter) error {
	c := &s.broker.connections
	_, _, channels := s.limits()
	if meter.Init(s.broker.sampler, nil, nil); s.departed {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, reached := s.broker.catalog.Reached(channels, c.counts[channels]); reached {
		return wire.Errorf(wire.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit", s.user.name)
	}
	s.channels++
	c.addLocked(channels, 1)
	c.churn.ChannelsOpened++
	return nil
}

// CloseChannels counts the end of some channels.
func (s *Session) CloseChannels(n int) {
	if s.departed {
		return
	}
	c := &s.broker.connections
	_, _, channels := s.limits()
	c.mu.Lock()
	defer c.mu.Unlock()
	s.channels -= n
	c.addLocked(channels, -n)
	c.churn.ChannelsClosed += int64(n)
}

// Connections returns the sessions of clients, in no order. Any goroutine may use
// their Client, User, VHost, Meter and Disconnect.
func (b *Broker) Connections() []*Session {
	b.connections.mu.Lock()
	defer b.connections.mu.Unlock()
	return slices.Collect(maps.Keys(b.connections.all))
}

// Churn returns the counts so far. Those of queues include the recovered ones.
func (b *Broker) Churn() Churn {
	b.connections.mu.Lock()
	defer b.connections.mu.Unlock()
	return b.connections.churn
}

// Client returns the session's connection, or nil.
func (s *Session) Client() Client { return s.client }

// Disconnect has the session's connection closed, with reply code 320.
func (s *Session) Disconnect(reason string) {
	s.client.Close(wire.Errorf(wire.ConnectionForced, "%s", reason))
}
