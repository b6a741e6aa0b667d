package broker

import (
	"slices"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
)

const (
	// copyBytesMax is the size up to which copying a message for each of its
	// queues is cheaper than ending their batches in order to share it.
	copyBytesMax = 1 << 10
	// spareStagesMax bounds what an idle publisher keeps.
	spareStagesMax = 256
)

// A stage is a batch on its way to a set of queues.
type stage struct {
	queues []*catalog.Queue // none once the stage is closed
	batch  store.Batch
}

// staging groups a publisher's messages by where they go. A queue is in at most
// one open stage, which is what keeps its messages in order.
type staging struct {
	session  *Session
	confirms *confirms // nil unless messages are confirmed

	stages  []*stage // the first used have been opened since the last flush
	used    int
	byQueue map[*catalog.Queue]*stage
	last    *stage // of the previous message, if it is open and took it whole
	handles []*shard.Queue
}

// add stages a message. Unless rerouted, its queues are the previous message's.
func (s *staging) add(d *store.Draft, queues []*catalog.Queue, rerouted bool) {
	if s.confirms != nil {
		s.confirms.number()
	}
	if rerouted || s.last == nil {
		if s.last = s.stageFor(queues, d.Size() <= copyBytesMax); s.last == nil {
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
		s.confirms.seal(s.session.due)
	}
}

// send publishes a stage's batch and empties it.
func (s *staging) send(st *stage) {
	if st.batch.Len() == 0 {
		return
	}
	b, due := s.session.broker, s.session.due
	for definitions := range slices.Chunk(st.queues, shard.QueuesPerPublishMax) {
		waiter := s.confirms.expect()
		waiting, err := false, s.resolve(definitions)
		if err == nil {
			waiting, err = b.shard.Publish(&st.batch, s.handles, waiter, due)
		}
		if !waiting && waiter != nil {
			waiter.Done(err, due)
		}
		clear(s.handles)
	}
	st.batch.Reset()
}

// resolve sets handles to the queues that still exist.
func (s *staging) resolve(definitions []*catalog.Queue) error {
	s.handles = s.handles[:0]
	for _, definition := range definitions {
		if !definition.Committed() {
			s.session.due.Run()
			if err := definition.Await(); err != nil {
				return err
			}
		}
		if q := s.session.broker.queue(definition); q.Queue != nil {
			s.handles = append(s.handles, q.Queue)
		}
	}
	return nil
}
