package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/linkspec"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	heartbeat      = 10 * time.Second
	cleanUpTimeout = 10 * time.Second
)

// usualBackoff is for a link without a reconnect-delay.
var usualBackoff = transfer.Backoff{First: 200 * time.Millisecond, Max: 5 * time.Second}

// A role is what one kind of link does its own way.
type role interface {
	openDestination(context.Context) (*client.Conn, error)
	openSource(context.Context) (transfer.Source, error)
	// finish follows the last message of a source that has an end.
	finish() error
	// removeDeclared deletes what the link has declared upstream for its own use.
	removeDeclared(context.Context) error
}

// A link is one run of a plan.
type link struct {
	*plan
	options             *Options
	logger              *slog.Logger
	role                role
	flow                linkspec.Flow
	source, destination *end
	counters            transfer.Counters

	cancel   context.CancelFunc
	forGood  atomic.Bool   // it is stopped because it is no longer defined
	finished atomic.Bool   // it has deleted its own definition
	done     chan struct{} // closed when it has no goroutine left
	rebind   chan struct{} // the bindings may have changed

	mu      sync.Mutex // guards the rest
	state   transfer.State
	problem string
	since   time.Time
	limit   *int64 // of a shovel, once it is known
}

func newLink(options *Options, p *plan, cancel context.CancelFunc) *link {
	l := &link{plan: p, options: options, cancel: cancel, done: make(chan struct{}), rebind: make(chan struct{}, 1), since: time.Now(),
		logger: options.Logger.With("vhost", p.vhost, string(p.kind), p.name)}
	if p.kind == Shovel {
		l.role, l.flow = &shovel{l}, p.shovel.Flow
		l.source, l.destination = &end{link: l, uris: p.shovel.Source.URIs}, &end{link: l, uris: p.shovel.Destination.URIs}
		return l
	}
	l.logger, l.flow = l.logger.With("upstream", p.upstream), p.federation.Flow
	l.source, l.destination = federationEnds(l)
	if l.role = (&federatedQueue{federated{l}}); p.kind == Exchange {
		l.role = &federatedExchange{federated: federated{l}}
	}
	return l
}

// goOnFrom keeps the count of an earlier run, which is done, if this one is its restart.
func (l *link) goOnFrom(previous *link) {
	if previous.plan == l.plan {
		remaining := previous.remaining()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.limit = remaining
	}
}

// run returns when the link is stopped, has given up, or has finished.
func (l *link) run(ctx context.Context) {
	job := transfer.Job{AckMode: l.flow.AckMode, Prefetch: l.flow.Prefetch, Backoff: usualBackoff, Counters: &l.counters,
		OpenDestination: l.role.openDestination, OpenSource: l.role.openSource, Report: l.report}
	if delay := l.flow.ReconnectDelay; delay != nil && (*delay > 0 || l.kind == Shovel) { // as in RabbitMQ, only a shovel gives up
		job.Backoff.First = *delay
	}
	if l.refusal != "" {
		l.report(transfer.Failed, errors.New(l.refusal))
	} else if ctx.Err() == nil && job.Run(ctx) == nil {
		err := l.role.finish()
		if l.finished.Store(err == nil); err != nil {
			l.report(transfer.Failed, err)
		}
	}
}

func (l *link) cleanUp(ctx context.Context) {
	if l.refusal != "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	if err := l.role.removeDeclared(ctx); err != nil {
		l.logger.Warn("a link that is gone may have left its queue at the source, where it fills; delete it there", "error", err)
	}
}

func (l *link) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// report logs only changes, so that a link that keeps failing does not fill the log.
func (l *link) report(state transfer.State, cause error) {
	var problem string
	if cause != nil {
		problem = cause.Error()
	}
	l.mu.Lock()
	changed := state != l.state || problem != l.problem
	if changed {
		l.state, l.problem, l.since = state, problem, time.Now()
	}
	l.mu.Unlock()
	switch {
	case !changed:
	case state == transfer.Running:
		l.logger.Info("a link is running", "from", l.source.current().String(), "to", l.destination.current().String())
	case state == transfer.Waiting:
		l.logger.Warn("a link is held up", "cause", problem)
	default:
		l.logger.Warn("a link is down", "error", problem)
	}
}

// An end is the brokers on one side of a link, which are tried in turn.
type end struct {
	link  *link
	uris  []client.URI
	index atomic.Int64 // of the one in use
}

func (e *end) current() client.URI {
	if len(e.uris) == 0 { // of a shovel that cannot run
		return client.URI{}
	}
	return e.uris[e.index.Load()%int64(len(e.uris))]
}

// connections numbers those within the process.
var connections atomic.Uint64

// dial returns the first connection that it can make and set up.
func (e *end) dial(ctx context.Context, setUp func(*client.Conn) error) (*client.Conn, error) {
	l := e.link
	name := "Shovel " + l.name
	if l.kind != Shovel {
		name = fmt.Sprintf("Federation link (upstream: %s, %s: %s)", l.upstream, l.kind, l.name)
	}
	dialer := client.Dialer{Name: name, Heartbeat: heartbeat, Local: func() (net.Conn, error) {
		return l.options.Connect(l.madeBy, fmt.Sprintf("link-%d", connections.Add(1)))
	}}
	var problems []string
	for range e.uris {
		uri := e.current()
		c, err := dialer.Dial(ctx, uri, setUp)
		if err == nil {
			return c, nil
		}
		problems = append(problems, fmt.Sprintf("%s: %v", uri, err))
		e.index.Add(1)
	}
	return nil, errors.New(strings.Join(problems, "; "))
}

// visit makes some calls on a connection of their own.
func (e *end) visit(ctx context.Context, calls func(*client.Conn) error) error {
	c, err := e.dial(ctx, calls)
	if err == nil {
		c.Close()
	}
	return err
}

// fitName shortens a name that a link has made up, and leaves room for a suffix.
func fitName(name string) string {
	const bytesMax = wire.ShortStringMax - len(" A")
	if len(name) <= bytesMax {
		return name
	}
	tail := " " + digest(name)
	return strings.ToValidUTF8(name[:bytesMax-len(tail)], "") + tail
}

// withHop returns headers in which an array of tables has one more, in front.
func withHop(headers wire.Table, name string, hop wire.Table) wire.Table {
	trail := wire.Array(wire.Nested(hop))
	if earlier, _ := headers.Get(name); earlier.Kind == wire.KindArray {
		trail.Data = append(trail.Data, earlier.Data...)
	}
	return headers.Without(name).Append(name, trail)
}
