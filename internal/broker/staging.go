package broker

import (
	"slices"
	"sort"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
)

const (
	// copyBytesMax is the size up to which copying a message for each of its
	// queues is cheaper than ending their batches in order to share it.
	copyBytesMax = 1 << 10
	// copyQueuesMax is the number of queues from which that size shrinks.
	copyQueuesMax = 16
	// These bound what an idle publisher keeps.
	spareStagesMax = 256
	spareJumpsMax  = 64
)

// A stage is a batch on its way to a set of queues.
type stage struct {
	queues []*catalog.Queue // none once the stage is closed
	batch  store.Batch

	// Where the numbers of the batch's messages jump, if they have numbers.
	jumps []jump
	next  uint64
}

type jump struct {
	index  int
	number uint64
}

// numberAt returns the number of the message at an index of a batch.
func numberAt(jumps []jump, index int) uint64 {
	j := jumps[sort.Search(len(jumps), func(i int) bool { return jumps[i].index > index })-1]
	return j.number + uint64(index-j.index)
}

// A referee deals with refusals, which then cause no nack.
type referee interface {
	// Bars reports whether a queue is to be taken as refusing, without being asked.
	Bars(*catalog.Queue) bool
	Refused(number uint64, by *catalog.Queue)
}

// staging groups a publisher's messages by where they go. A queue is in at most
// one open stage, which is what keeps its messages in order.
type staging struct {
	broker   *Broker
	due      *flush.List
	confirms *confirms // nil unless messages are confirmed; the caller numbers them

	origin   shard.Origin // unless it is a client, there is a referee
	referee  referee      // or nil
	replaced *removals    // or nil; see shard.Receipt
	proxies  *proxies     // to note those used in, or nil

	stages  []*stage // the first used have been opened since the last flush
	used    int
	byQueue map[*catalog.Queue]*stage
	last    *stage // of the previous message, if it is open and took it whole
	sending *stage
	handles []*shard.Queue
}

// add stages a message. Unless rerouted, its queues are the previous message's.
func (s *staging) add(e *envelope, queues []*catalog.Queue, now int64, rerouted bool) {
	if e.stamp(now); e.withBCC != nil {
		blind := e.Draft
		blind.Properties = e.withBCC
		s.addDraft(&blind, slices.DeleteFunc(slices.Clone(queues), func(q *catalog.Queue) bool { return q.Holds() == nil }), true)
		queues, rerouted = slices.DeleteFunc(slices.Clone(queues), func(q *catalog.Queue) bool { return q.Holds() != nil }), true
	}
	s.addDraft(&e.Draft, queues, rerouted)
}

func (s *staging) addDraft(d *store.Draft, queues []*catalog.Queue, rerouted bool) {
	if rerouted || s.last == nil {
		if s.last = s.stageFor(queues, d.Size()*max(len(queues), copyQueuesMax) <= copyBytesMax*copyQueuesMax); s.last == nil {
			for i := range queues {
				s.put(s.stageFor(queues[i:i+1], false), d)
			}
			return
		}
	}
	s.put(s.last, d)
}

func (s *staging) put(st *stage, d *store.Draft) {
	if !st.batch.Fits(d) {
		s.send(st)
	}
	if c := s.confirms; c != nil {
		if c.numbered != st.next {
			st.jumps = append(st.jumps, jump{st.batch.Len(), c.numbered})
		}
		st.next = c.numbered + 1
	}
	st.batch.Add(d)
}

// stageFor returns the stage of exactly these queues. Opening one closes those
// that overlap it, unless the caller would rather copy, and so gets nil.
func (s *staging) stageFor(queues []*catalog.Queue, ratherCopy bool) *stage {
	if len(queues) == 0 {
		return nil
	}
	if st := s.byQueue[queues[0]]; st != nil && slices.Equal(st.queues, queues) {
		return st
	}
	for _, q := range queues {
		if st := s.byQueue[q]; st != nil {
			if ratherCopy && len(queues) > 1 {
				return nil
			}
			s.close(st)
		}
	}
	if s.used == len(s.stages) {
		s.stages = append(s.stages, new(stage))
	}
	if s.byQueue == nil {
		s.byQueue = map[*catalog.Queue]*stage{}
	}
	st := s.stages[s.used]
	s.used++
	st.queues = append(st.queues, queues...)
	for _, q := range queues {
		s.byQueue[q] = st
	}
	return st
}

func (s *staging) close(st *stage) {
	s.send(st)
	for _, q := range st.queues {
		delete(s.byQueue, q)
	}
	clear(st.queues)
	st.queues = st.queues[:0]
}

func (s *staging) flush() {
	for _, st := range s.stages[:s.used] {
		s.close(st)
	}
	s.used, s.last = 0, nil
	if len(s.stages) > spareStagesMax {
		s.stages, s.byQueue = slices.Clone(s.stages[:spareStagesMax]), nil
	}
	if s.confirms != nil {
		s.confirms.seal(s.due)
	}
}

// send publishes a stage's batch and empties it.
func (s *staging) send(st *stage) {
	if st.batch.Len() == 0 {
		return
	}
	if s.sending = st; s.broker.member != nil {
		s.ship(st)
	} else {
		s.publish(st)
	}
	st.batch.Reset()
	if st.jumps, st.next = st.jumps[:0], 0; cap(st.jumps) > spareJumpsMax {
		st.jumps = nil
	}
}

func (s *staging) publish(st *stage) {
	var receipt shard.Receipt
	if s.confirms != nil {
		receipt = (*stageReceipt)(s)
	}
	for definitions := range slices.Chunk(st.queues, shard.QueuesPerPublishMax) {
		if err := s.resolve(definitions); err == nil {
			s.broker.shard.Publish(&st.batch, s.handles, receipt, s.due)
		} else if receipt != nil {
			receipt.Expect().Done(err, s.due)
		}
		clear(s.handles)
	}
}

// stageReceipt is staging as the shard sees it while a stage is being sent.
type stageReceipt staging

func (s *stageReceipt) Expect() store.Waiter { return s.confirms.expect() }

func (s *stageReceipt) Origin() shard.Origin { return s.origin }

func (s *stageReceipt) Replaces(id shard.QueueID, seq store.Seq) bool {
	return s.replaced != nil && s.replaced.has(id, seq)
}

func (s *stageReceipt) Refuse(index int, by shard.QueueID) {
	if number := numberAt(s.sending.jumps, index); s.referee != nil {
		queues := s.sending.queues
		s.referee.Refused(number, queues[sort.Search(len(queues), func(i int) bool { return queues[i].ID() >= catalog.QueueID(by) })])
	} else {
		s.confirms.open.refuse(number)
	}
}

// resolve sets handles to the queues that still exist, and are not barred.
func (s *staging) resolve(definitions []*catalog.Queue) error {
	s.handles = s.handles[:0]
	for _, definition := range definitions {
		if !definition.Committed() {
			s.due.Run()
			if err := definition.Await(); err != nil {
				return err
			}
		}
		if q := s.broker.queue(definition); q != nil && (s.referee == nil || !s.referee.Bars(definition)) {
			s.handles = append(s.handles, q.Queue)
		} else {
			shard.RefuseAll((*stageReceipt)(s), &s.sending.batch, shard.QueueID(definition.ID()))
		}
	}
	return nil
}
