package cluster

import (
	"bufio"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/framed"
	"github.com/kancilmq/kancil/internal/memory"
	"github.com/kancilmq/kancil/internal/replica"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A lane is one connection to a peer, on which this node only writes. Its frames
// start with 0 and a report, or with a group's number plus one and a message.
type lane struct {
	node *Node
	peer *peer
	bell chan struct{}

	mu      sync.Mutex // taken under a replica's
	waiting []parcel
}

type parcel struct {
	group   int
	message *pb.Message
	report  []byte // in place of a message
}

const (
	// waitingMax is far above what Raft has in flight, and bounds a lane that is stuck.
	waitingMax  = 8192
	writeBytes  = 512 << 10
	redialPause = 100 * time.Millisecond
)

func (n *Node) send(group int, m *pb.Message) {
	n.mu.Lock()
	p := n.peers[NodeID(replica.ID(m.GetTo()).Node())]
	n.mu.Unlock()
	if p != nil && m.GetType() == pb.MsgApp {
		p.lanes[1+group].put(parcel{group: group, message: m})
	} else if p != nil {
		p.lanes[0].put(parcel{group: group, message: m})
	}
}

func (l *lane) put(p parcel) {
	l.mu.Lock()
	if len(l.waiting) < waitingMax {
		l.waiting = append(l.waiting, p)
	}
	l.mu.Unlock()
	ring(l.bell)
}

func (l *lane) take(spare []parcel) []parcel {
	clear(spare)
	l.mu.Lock()
	defer l.mu.Unlock()
	spare, l.waiting = l.waiting, spare[:0]
	return spare
}

// run connects when there is something to send, and loses what it cannot send.
func (l *lane) run(first bool) {
	var conn net.Conn
	var parcels []parcel
	for ctx := l.peer.ctx; ; {
		select {
		case <-l.bell:
		case <-ctx.Done():
			if conn != nil {
				_ = conn.Close() // nothing more is to be said
			}
			return
		}
		var err error
		if conn == nil {
			if conn, err = l.node.dial(ctx, l.peer.id, hello{Purpose: forRaft}); err == nil && first {
				ring(l.node.announce)
			}
		}
		if parcels = l.take(parcels); err == nil {
			if err = write(conn, parcels); err != nil {
				_ = conn.Close() // err says more
			}
		} else {
			sleep(ctx, redialPause)
		}
		if err != nil {
			conn = nil
			l.lose(parcels, first)
		}
	}
}

func (l *lane) lose(parcels []parcel, first bool) {
	if n := len(parcels); n > 0 && !first {
		if r := l.node.groups[parcels[n-1].group].replica.Load(); r != nil {
			r.Unreachable(replica.ID(parcels[n-1].message.GetTo()))
		}
	}
}

func write(conn net.Conn, parcels []parcel) error {
	for len(parcels) > 0 {
		n, size := 0, 0
		for ; n < len(parcels) && size < writeBytes; n++ {
			size += len(parcels[n].report) + replica.MessageBytes(parcels[n].message)
		}
		buffer := memory.Get(size)
		for _, p := range parcels[:n] {
			buffer.Bytes = framed.Append(buffer.Bytes, func(b []byte) []byte {
				if p.message == nil {
					return append(append(b, 0), p.report...)
				}
				return replica.AppendMessage(append(b, byte(1+p.group)), p.message)
			})
		}
		_, err := conn.Write(buffer.Bytes)
		if buffer.Release(); err != nil {
			return err
		}
		parcels = parcels[n:]
	}
	return nil
}

// listenTo reads the other end of a peer's lane.
func (n *Node) listenTo(p *peer, conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReaderSize(conn, 16<<10); ; {
		frame, err := framed.Read(in)
		if err != nil {
			return
		}
		if err := n.takeFrame(p, frame); err != nil {
			n.warn("node "+p.name+" has sent what this one cannot read", err)
			return
		}
	}
}

func (n *Node) takeFrame(p *peer, frame []byte) error {
	if len(frame) == 0 || int(frame[0]) > len(n.groups) {
		return errors.New("the frame is for no group")
	}
	if frame[0] == 0 {
		return n.takeReport(p, frame[1:])
	}
	m, err := replica.ParseMessage(frame[1:])
	if g := n.groups[frame[0]-1]; err == nil && NodeID(replica.ID(m.GetFrom()).Node()) == p.id && !g.resting.Load() {
		if r := g.replica.Load(); r != nil {
			r.Step(m)
		}
	}
	return err
}
