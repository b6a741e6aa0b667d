package amqp

import (
	"time"

	"github.com/kancilmq/kancil/internal/broker"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

// How far a blocked connection is read on, in search of acks: at most, and however
// much the others have parked.
const (
	parkedBytesMax   = 4 << 20
	parkedBytesShare = 64 << 10
)

// A parking holds the frames of a connection that publishes while the broker is
// blocked. Settlements pass them, and so do other channels, so that consumers can
// end the alarm.
type parking struct {
	frames []byte
	// The channels that have frames here. True means more than messages, which
	// no settlement may pass either.
	channels map[uint16]bool
}

// park keeps a frame for later, or handles it, or reports that it is for the caller.
func (c *connection) park(f *wire.Frame, encoded []byte) (taken bool) {
	var id wire.MethodID
	var args []byte
	if f.Type == wire.FrameMethod {
		id, args, _ = wire.SplitMethod(f.Payload) // an error is found when it is handled
	}
	content := f.Type == wire.FrameHeader || f.Type == wire.FrameBody || id == wire.IDBasicPublish
	barred, queued := c.parked.channels[f.Channel]
	if f.Type == wire.FrameHeartbeat || !content && !queued && (f.Channel != 0 || c.parked.frames == nil) {
		return false
	}
	if ch := c.channels[f.Channel]; ch != nil && !ch.closed && !barred && ch.transaction == nil {
		// A wrong one waits its turn, since closing the channel now would drop its messages.
		if settlement, err := ch.handleSettlement(id, args); settlement && err == nil {
			return true
		}
	}
	if c.parked.frames == nil {
		c.parked.channels = map[uint16]bool{}
		c.announceBlocked(true, &wire.ConnectionBlocked{Reason: broker.BlockedReason})
	}
	c.parked.frames, c.parked.channels[f.Channel] = append(c.parked.frames, encoded...), barred || !content
	c.server.parkedBytes.Add(int64(len(encoded)))
	return true
}

func (c *connection) announceBlocked(blocked bool, method wire.Method) {
	if c.blocked.Store(blocked); c.client.blockedNotify {
		c.out.send(0, method, &c.due)
	}
}

// attendParked handles the parked frames if the alarm is over. It waits for that
// if no more can be parked.
func (c *connection) attendParked() {
	parked := len(c.parked.frames)
	if parked > parkedBytesMax || parked > parkedBytesShare && c.server.parkedBytes.Load() > c.server.options.ParkedBytes {
		c.awaitUnblocked()
	}
	if c.closeReason.Load() == nil && !c.server.broker.Blocked() {
		c.unpark()
	}
}

// awaitUnblocked reads nothing, so only a failed write tells that the client has gone.
func (c *connection) awaitUnblocked() {
	probes := time.NewTicker(time.Second)
	defer probes.Stop()
	for c.closeReason.Load() == nil && c.server.broker.Blocked() {
		if c.out.failed() {
			c.depart()
		}
		c.due.Run()
		select {
		case <-c.nudges:
		case <-probes.C:
		case <-c.server.broker.Unblocked():
		}
	}
}

func (c *connection) unpark() {
	frames := c.dropParked()
	if frames == nil {
		return
	}
	c.announceBlocked(false, &wire.ConnectionUnblocked{})
	c.handleInput(frames, false)
	c.endBatch()
	c.due.Run()
}

func (c *connection) dropParked() (frames []byte) {
	frames, c.parked = c.parked.frames, parking{}
	c.server.parkedBytes.Add(-int64(len(frames)))
	return frames
}

// outlastAlarm keeps what a client had sent before it left or erred, as a socket
// that is not being read would.
func (c *connection) outlastAlarm() {
	c.depart()
	c.awaitUnblocked()
	c.unpark()
}

// depart gives back at once what others may be waiting for: the deliveries, the
// exclusive queues and the place within the limits.
func (c *connection) depart() {
	if c.departed {
		return
	}
	c.departed = true
	for _, ch := range c.channels {
		for _, sub := range ch.allSubscriptions() {
			if !sub.replies { // without which parked requests would be refused
				_ = ch.cancel(sub.tag) // only storage can fail, which the broker reports
			}
		}
		ch.requeueAll(shard.Failed)
	}
	c.endBatch()
	c.session.Depart()
}
