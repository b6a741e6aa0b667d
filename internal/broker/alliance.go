package broker

import (
	"slices"
	"sync"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/shard"
)

// An alliance is the members of one group of a super stream. Each is a consumer
// of that group in every partition, where only one is active. Sharing out the
// partitions is raising the priority of one consumer in each, which takes over
// once the one before it has settled what it holds.
type alliance struct {
	members []*Subscription
	owners  map[*queue]*part // by the group in each partition
}

type allianceKey struct {
	vhost       *catalog.VHost
	name, group string
}

type alliances struct {
	mu    sync.Mutex // taken before those of queues
	byKey map[allianceKey]*alliance
}

// A departure is a member whose consumer one of the partitions has ended.
type departure struct {
	sub    *Subscription
	reason error
}

func (s *Session) consumePartitions(partitions []*catalog.Queue, spec ConsumerSpec, options shard.ConsumerOptions) (*Subscription, error) {
	sub := s.newSubscription(spec, options.Sink)
	sub.alliance, sub.settled = &allianceKey{vhost: s.vhost, name: spec.Queue}, make(chan struct{})
	defer close(sub.settled)
	if options.Prefetch == 0 && options.Window.Limited() {
		options.Prefetch = options.Window.Limit()
	}
	sub.window.SetLimit(options.Prefetch)
	options.Prefetch, options.Window, options.TakesTurns = 0, &sub.window, true
	for _, partition := range partitions {
		q, err := s.findQueue(catalog.Read, partition.Name)
		if err == nil && !q.isStream {
			err = partition.NotFound()
		}
		if err == nil {
			err = sub.attach(q, options)
		}
		if err != nil {
			sub.cancelParts(s.due)
			return nil, err
		}
	}
	s.broker.alliances.join(sub, s.due)
	return sub, nil
}

func (sub *Subscription) cancelParts(due *flush.List) {
	for _, p := range sub.parts {
		p.Cancel(true, due)
	}
}

func (as *alliances) join(sub *Subscription, due *flush.List) {
	as.mu.Lock()
	defer as.mu.Unlock()
	a := as.byKey[*sub.alliance]
	if a == nil {
		a = &alliance{}
		as.byKey[*sub.alliance] = a
	}
	for _, p := range sub.parts {
		p.SetPriority(0, due)
	}
	a.members = append(a.members, sub)
	a.rebalance(due)
}

// leave reports whether the subscription was a member.
func (as *alliances) leave(sub *Subscription, due *flush.List) bool {
	as.mu.Lock()
	a := as.byKey[*sub.alliance]
	if a == nil || !slices.Contains(a.members, sub) {
		as.mu.Unlock()
		return false
	}
	if a.members = slices.DeleteFunc(a.members, func(m *Subscription) bool { return m == sub }); len(a.members) == 0 {
		delete(as.byKey, *sub.alliance)
	}
	a.rebalance(due) // first, so that each partition moves only once
	as.mu.Unlock()
	sub.cancelParts(due)
	return true
}

// rebalance evens out the shares, and moves as few partitions as that takes.
func (a *alliance) rebalance(due *flush.List) {
	var partitions []*queue
	candidates := map[*queue][]*part{}
	for _, m := range a.members {
		for _, p := range m.parts {
			if candidates[p.queue] == nil {
				partitions = append(partitions, p.queue)
			}
			candidates[p.queue] = append(candidates[p.queue], p)
		}
	}
	owners, loads := map[*queue]*part{}, map[*Subscription]int{}
	share, extra := len(partitions)/max(len(a.members), 1), len(partitions)%max(len(a.members), 1)
	for _, q := range partitions {
		if old := a.owners[q]; slices.Contains(candidates[q], old) && loads[old.sub] < share+min(extra, 1) {
			owners[q] = old
			if loads[old.sub]++; loads[old.sub] > share {
				extra--
			}
		}
	}
	for _, q := range partitions {
		if owners[q] != nil {
			continue
		}
		p := slices.MinFunc(candidates[q], func(a, b *part) int { return loads[a.sub] - loads[b.sub] })
		owners[q] = p
		loads[p.sub]++
		if old := a.owners[q]; old != p {
			if p.SetPriority(1, due); old != nil {
				old.SetPriority(0, due)
			}
		}
	}
	a.owners = owners
}

func (b *Broker) finishDepartures(departures []departure) {
	var due flush.List
	for _, d := range departures {
		<-d.sub.settled
		if b.alliances.leave(d.sub, &due) {
			d.sub.Ended(d.reason, &due)
		}
		due.Run()
	}
}
