package broker

import (
	"cmp"
	"slices"
	"sync"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/proxy"
	"github.com/kancilmq/kancil/internal/settings"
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
	var streams []*catalog.Queue // all are found first, so that a refusal leaves no group behind
	for _, partition := range partitions {
		definition, err := s.findDefinition(catalog.Read, partition.Name)
		if err != nil {
			return nil, err
		}
		if definition.Label() != settings.Stream {
			return nil, partition.NotFound()
		}
		streams = append(streams, definition)
	}
	sub := s.newSubscription(spec, options.Sink)
	sub.alliance, sub.settled = &allianceKey{vhost: s.vhost, name: spec.Queue}, make(chan struct{})
	defer close(sub.settled)
	if options.Prefetch == 0 && options.Window.Limited() {
		options.Prefetch = options.Window.Limit()
	}
	sub.window.SetLimit(options.Prefetch)
	options.Prefetch, options.Window = 0, &sub.window
	id := s.broker.nextID()
	for i, definition := range streams {
		if err := sub.add(definition, options, windowNumber(id, 0), proxy.Seat{Member: id, Partition: i}); err != nil {
			sub.cancelParts(s.due)
			return nil, err
		}
	}
	if sub.far == nil {
		s.broker.alliances.join(sub, s.due)
	}
	return sub, nil
}

func (sub *Subscription) cancelParts(due *flush.List) (first bool) {
	if sub.left.Swap(true) {
		return false
	}
	_ = sub.session.cancelFar(sub, due) // only a deletion can fail
	for _, p := range sub.parts {
		p.Cancel(true, due)
	}
	return true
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
	if sub.far != nil {
		return sub.cancelParts(due)
	}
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

// rebalance shares out the partitions anew.
func (a *alliance) rebalance(due *flush.List) {
	if len(a.members) > 0 && a.members[0].seat.Member != 0 {
		a.follow(a.bySeat(), due)
	} else {
		a.follow(a.evenly(), due)
	}
}

// bySeat is for a cluster, where an alliance has one partition and others lead the
// rest. They all see the same members, and so agree on shares without a word.
func (a *alliance) bySeat() map[*queue]*part {
	members := slices.SortedFunc(slices.Values(a.members), func(a, b *Subscription) int { return cmp.Compare(a.seat.Member, b.seat.Member) })
	p := members[members[0].seat.Partition%len(members)].parts[0]
	return map[*queue]*part{p.queue: p}
}

// evenly moves as few partitions as even shares take.
func (a *alliance) evenly() map[*queue]*part {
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
	}
	return owners
}

func (a *alliance) follow(owners map[*queue]*part, due *flush.List) {
	for q, p := range owners {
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
