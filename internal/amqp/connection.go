package amqp

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/stats"
	"github.com/kancilmq/kancil/internal/wire"
)

// A phase is a connection's place in its life.
type phase uint8

const (
	awaitingHeader phase = iota
	awaitingStartOk
	awaitingTuneOk
	awaitingOpen
	running
	draining  // closed by a shutdown: what the client had sent still counts
	closing   // closed for an error: frames are ignored until close-ok
	lingering // all has been said: bytes are ignored until the client hangs up
	finished
)

type connection struct {
	server *Server
	socket net.Conn
	in     input
	out    output
	pulse  pulse
	due    flush.List

	// deadlines keeps the reader from undoing an interruption, and guards leaving.
	deadlines   sync.Mutex
	leaving     bool                       // the deadlines are those of a close
	closeReason atomic.Pointer[wire.Error] // from another goroutine
	nudges      chan struct{}
	blocked     atomic.Bool
	info        broker.ClientInfo // fixed once the session is connected

	phase      phase
	client     clientTraits
	user       broker.User
	session    *broker.Session
	frameMax   int
	channelMax int
	channels   map[uint16]*channel // changed under output.mu
	parked     parking
	departed   bool     // its parked frames are still to be handled, but it takes no more deliveries
	recent     *channel // the last one looked up

	// The work of the current read.
	touched     []*channel // have something to finish at its end
	settlements []shard.Settlement
	published   bool

	heldBytes int // of messages that have partly arrived
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{server: s, socket: socket, frameMax: int(s.options.FrameMax), channels: map[uint16]*channel{}, nudges: make(chan struct{}, 1)}
	raw := rawSocketOf(socket)
	c.in.init(socket, raw, c.frameMax)
	c.out.init(socket, raw, s.options.Logger)
	_ = socket.SetDeadline(time.Now().Add(s.options.HandshakeTimeout)) // a broken socket fails its first read
	return c
}

func (c *connection) logAttrs(more ...any) []any {
	return append([]any{"peer", c.socket.RemoteAddr().String(), "user", c.user.Name()}, more...)
}

func (c *connection) run() {
	for c.phase != finished {
		if err := c.in.fill(); err != nil {
			c.readFailed(err)
			continue
		}
		if c.pulse.beginWork(); c.phase == running {
			if err := c.server.broker.Current(); err != nil {
				c.dropParked()
				c.fail(err, 0)
			}
		}
		used := c.handleInput(c.in.bytes(), c.phase == running && (c.parked.frames != nil || c.server.broker.Blocked()))
		c.endBatch()
		c.in.consume(used)
		if c.out.meter.Add(stats.BytesIn, used); c.parked.frames != nil {
			c.attendParked()
		}
		if c.published && c.session != nil {
			c.published = false
			c.session.Admit()
		}
		c.due.Run()
		c.awaitRoom()
		c.pulse.endWork()
	}
	c.finish()
}

// awaitRoom holds up the reader of a client that does not read its replies.
func (c *connection) awaitRoom() {
	if c.out.overfull() {
		c.due.Run()
		c.pulse.endWork()
		c.out.awaitRoom()
		c.pulse.beginWork()
	}
}

func (c *connection) readFailed(err error) {
	log := c.server.options.Logger
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case c.phase == running && timedOut:
		c.setDeadline(time.Time{}) // first, so that no later nudge is missed
		if reason := c.closeReason.Load(); reason != nil {
			c.shutDown(reason)
		} else if c.parked.frames != nil {
			c.pulse.beginWork()
			c.attendParked()
			c.pulse.endWork()
		}
		return
	case c.phase == running && c.pulse.stopped():
		log.Warn("closed a connection that missed its heartbeats", c.logAttrs()...)
	case c.phase == running:
		log.Debug("a client left without closing its connection", c.logAttrs("error", err)...)
	case c.phase < running && timedOut && !c.server.isClosing():
		log.Warn("closed a connection that did not finish its handshake in time",
			c.logAttrs("handshake_timeout", c.server.options.HandshakeTimeout)...)
	}
	if c.phase == running && c.parked.frames != nil {
		c.outlastAlarm()
	}
	c.phase = finished
}

// handleInput handles the whole frames in data, and returns the bytes used.
func (c *connection) handleInput(data []byte, parking bool) (used int) {
	if c.phase == awaitingHeader {
		if len(data) < len(wire.ProtocolHeader) {
			return 0
		}
		used = len(wire.ProtocolHeader)
		c.greet(data[:used])
	}
	var frame wire.Frame
	for c.phase < lingering {
		// RabbitMQ lets a payload take the whole of frame_max, and some clients rely on it.
		n, err := frame.Parse(data[used:], c.frameMax)
		if err != nil {
			c.fail(err, 0)
			c.linger()
		}
		if n == 0 {
			break
		}
		if used += n; !parking || c.phase != running || !c.park(&frame, data[used-n:used]) {
			c.handleFrame(&frame)
		}
	}
	if c.phase >= lingering {
		return len(data)
	}
	return used
}

func (c *connection) handleFrame(f *wire.Frame) {
	ch := c.recent
	if ch == nil || ch.number != f.Channel {
		if ch = c.channels[f.Channel]; ch == nil {
			c.handleUnowned(f)
			return
		}
		c.recent = ch
	}
	if id, err := ch.handleFrame(f); err != nil {
		ch.fail(err, id)
	}
}

var errNotMethod = wire.Errorf(wire.UnexpectedFrame, "expected method frame, got non method frame instead")

// handleUnowned handles a frame on channel 0, or on a channel that is not open.
func (c *connection) handleUnowned(f *wire.Frame) {
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
	case f.Type != wire.FrameMethod:
		c.fail(errNotMethod, 0)
	default:
		id, method, err := decode(f.Payload)
		if err == nil {
			err = c.handleMethod(f.Channel, method)
		}
		if err != nil {
			c.fail(err, id)
		}
	}
}

func decode(payload []byte) (wire.MethodID, wire.Method, error) {
	id, args, err := wire.SplitMethod(payload)
	if err != nil {
		return 0, nil, err
	}
	method := wire.NewMethod(id)
	if method == nil {
		return id, nil, wire.Errorf(wire.CommandInvalid, "unknown method %s", id)
	}
	return id, method, method.Decode(args)
}

func (c *connection) handleMethod(number uint16, method wire.Method) error {
	c.endBatch()
	switch id := method.ID(); {
	case number == 0 && id == wire.IDConnectionClose:
		c.release()
		c.out.sendLast(&wire.ConnectionCloseOk{})
		c.linger()
	case c.phase > running:
		if id == wire.IDConnectionCloseOk {
			c.phase = finished
		}
	case c.phase < running:
		return c.handshake(number, method)
	case number == 0 && id == wire.IDConnectionUpdateSecret:
		c.out.send(0, &wire.ConnectionUpdateSecretOk{}, &c.due) // passwords do not expire
	case number == 0:
		return wire.Errorf(wire.ChannelError, "unexpected method in connection state running")
	case id == wire.IDChannelOpen:
		c.openChannel(number)
	case id.Class() == wire.ClassConnection:
		return errUnimplemented
	default:
		return wire.Errorf(wire.ChannelError, "expected 'channel.open'")
	}
	return nil
}

func (c *connection) openChannel(number uint16) {
	if c.channelMax != 0 && len(c.channels) >= c.channelMax {
		c.fail(wire.Errorf(wire.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)",
			len(c.channels), c.channelMax), 0)
		return
	}
	ch := &channel{connection: c, number: number}
	if err := c.session.OpenChannel(&ch.meter); err != nil {
		c.fail(err, wire.IDChannelOpen)
		return
	}
	c.show(func() { c.channels[number] = ch })
	c.out.send(number, &wire.ChannelOpenOk{}, &c.due)
}

// endBatch hands the broker what the frames so far have asked for. Publishes
// go first, so that a worker's result is journaled before its ack.
func (c *connection) endBatch() {
	if len(c.touched) == 0 {
		return
	}
	for _, ch := range c.touched {
		ch.endPublishing()
	}
	c.settle()
	for i, ch := range c.touched {
		ch.meter.Add(stats.Ack, ch.acks)
		ch.inBatch, ch.acks, c.touched[i] = false, 0, nil
		ch.resumeWindow()
	}
	c.touched = c.touched[:0]
	c.limitHeld()
}
