package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
)

// The topology that the rules run in.
const (
	deadExchange    = "dead letters" // a fanout to dead and audit
	delayedExchange = "later"        // to each queue by its name
	onceExchange    = "once"         // deduplicates, to work and audit

	onceKeysMax   = 3
	onceTTLMillis = 20_000
)

var (
	ruledQueues = []string{"work", "dead", "audit"}
	fanouts     = map[string][]string{deadExchange: {"dead", "audit"}, onceExchange: {"work", "audit"}}
)

// A rulesModel is a plain reference for docs/message-lifecycle.md. It takes one
// message at a time, where the broker takes batches and waits for its disk.
//
// The broker promises no order among things that happen at once, such as two
// queues dead-lettering into a third. Where that order would show, the model says
// that it is undecided, and the workload does something else instead.
type rulesModel struct {
	now       moment
	undecided bool

	queues    map[string]*ruledQueue
	consumers map[int]ruledConsumer // those that are attached
	delayed   []letter
	kept      []letter
	onceKeys  []heldKey
	tickets   int // deliveries so far

	told map[int][]string // by consumer, what it has been told during this operation
	seen map[string]int   // how often each kind of thing has happened

	// Of the step under way.
	letters []letter
	posted  int
	traffic map[string]*traffic
}

type ruledQueue struct {
	name            string
	declared, rules settings.Queue
	messages        []*ruledMessage // in the order in which they joined their lanes
	keys            []heldKey       // by x-cache-ttl
	active          int
	used            moment
}

type ruledConsumer struct {
	queue             string
	priority, timeout int64
	prefetch          int
	ownTimeout        bool
}

type heldKey struct {
	key     string
	until   moment
	lasting bool
}

// content is what a message carries from queue to queue.
type content struct {
	id         int
	persistent bool
	priority   int64
	key        string
	expiration int64 // or settings.None
	deaths     []death
}

type death struct {
	queue, reason string
	count         int64
}

type ruledMessage struct {
	content
	lane               int64 // twice its priority, plus one if it is back from a retry
	published, expires moment
	due                moment // while it waits for a retry
	holdsKey           bool
	deliveries         int64
	delivered          bool

	ticket, holder int // while it is unsettled
	timeout        moment
	ownTimeout     bool // its holder's, and not the queue's
}

func (msg *ruledMessage) ready() bool { return msg.ticket == 0 && msg.due.at == 0 }

// A letter is a message between queues.
type letter struct {
	content
	from       string // a queue, or an exchange that held it
	routingKey string
	due        moment
	only       []string // the queues that lack it, if others have it
}

// traffic is what has happened to a queue within one step.
type traffic struct {
	source            string
	arrivals, returns int
	delivered         bool
	deaths            []string // for each, a name for the series within which it has its place
}

func newRulesModel(now int64) *rulesModel {
	return &rulesModel{now: moment{at: now}, queues: map[string]*ruledQueue{}, consumers: map[int]ruledConsumer{}, seen: map[string]int{}}
}

func (m *rulesModel) clone() *rulesModel {
	c := *m
	c.queues, c.consumers, c.told, c.seen = map[string]*ruledQueue{}, maps.Clone(m.consumers), map[int][]string{}, maps.Clone(m.seen)
	c.delayed, c.kept, c.onceKeys = slices.Clone(m.delayed), slices.Clone(m.kept), slices.Clone(m.onceKeys)
	for name, q := range m.queues {
		twin := *q
		twin.keys, twin.messages = slices.Clone(q.keys), nil
		for _, msg := range q.messages {
			twin.messages = append(twin.messages, new(*msg))
		}
		c.queues[name] = &twin
	}
	return &c
}

func (m *rulesModel) undecidedIf(condition bool) { m.undecided = m.undecided || condition }

func (q *ruledQueue) where(wanted func(*ruledMessage) bool) []*ruledMessage {
	return slices.DeleteFunc(slices.Clone(q.messages), func(msg *ruledMessage) bool { return !wanted(msg) })
}

// ready returns the ready messages in the order of their delivery.
func (q *ruledQueue) ready() []*ruledMessage {
	ready := q.where((*ruledMessage).ready)
	slices.SortStableFunc(ready, func(a, b *ruledMessage) int { return cmp.Compare(b.lane, a.lane) })
	return ready
}

func (q *ruledQueue) heldBy(consumer int) []*ruledMessage {
	return q.where(func(msg *ruledMessage) bool { return msg.ticket != 0 && msg.holder == consumer })
}

func (q *ruledQueue) remove(msg *ruledMessage) {
	q.messages = q.where(func(other *ruledMessage) bool { return other != msg })
}

func (q *ruledQueue) keeps(c content) bool { return c.persistent || q.rules.Label == settings.Quorum }

func (q *ruledQueue) deadline(msg *ruledMessage) moment {
	if q.rules.MessageTTL == settings.None {
		return msg.expires
	}
	return earlier(msg.expires, msg.published.plus(q.rules.MessageTTL))
}

func (q *ruledQueue) exceeds(more ...content) bool {
	var bytes int64
	for _, msg := range q.ready() {
		more = append(more, msg.content)
	}
	if q.rules.MaxLengthBytes != settings.None {
		for _, c := range more {
			bytes += int64(len(bodyOf(c.id)))
		}
	}
	return q.rules.MaxLength != settings.None && int64(len(more)) > q.rules.MaxLength || bytes > max(0, q.rules.MaxLengthBytes)
}

func (q *ruledQueue) hasRetried() bool {
	return slices.ContainsFunc(q.messages, func(msg *ruledMessage) bool { return msg.lane%2 == 1 || msg.due.at != 0 })
}

func (m *rulesModel) consumersOf(q *ruledQueue) (ids []int) {
	for _, id := range slices.Sorted(maps.Keys(m.consumers)) {
		if m.consumers[id].queue == q.name {
			ids = append(ids, id)
		}
	}
	slices.SortStableFunc(ids, func(a, b int) int { return cmp.Compare(m.consumers[b].priority, m.consumers[a].priority) })
	return ids
}

func (m *rulesModel) keeps(name string) bool { return len(m.kept) > 0 && m.kept[0].from == name }

func (m *rulesModel) expiryOf(q *ruledQueue) moment {
	if q.rules.Expires == settings.None || len(m.consumersOf(q)) > 0 || m.keeps(q.name) {
		return moment{}
	}
	return q.used.plus(q.rules.Expires)
}

func (m *rulesModel) status(name string) shard.Status {
	q := m.queues[name]
	if q == nil {
		return shard.Status{Deleted: true}
	}
	status := shard.Status{Ready: len(q.ready()), Consumers: len(m.consumersOf(q)),
		Waiting: len(q.where(func(msg *ruledMessage) bool { return msg.due.at != 0 }))}
	status.Unacked = len(q.messages) - status.Ready - status.Waiting
	if m.keeps(name) {
		status.Letters = 1
	}
	return status
}

// step makes a change, and then follows all that it leads to.
func (m *rulesModel) step(change func()) {
	m.posted, m.traffic = 0, map[string]*traffic{}
	change()
	m.carryAll()
	if len(m.kept) == 0 {
		return
	}
	// How many a pass gets through depends on the size of its batches.
	m.undecidedIf(len(m.kept) > 1)
	trial := m.clone()
	trial.told, trial.posted, trial.traffic = maps.Clone(m.told), 0, map[string]*traffic{}
	trial.letters, trial.kept = trial.kept, nil
	trial.now.late += periodMillis
	trial.carryAll()
	if len(trial.kept) == 0 || trial.kept[0].id != m.kept[0].id || !slices.Equal(trial.kept[0].only, m.kept[0].only) || trial.posted > 0 {
		trial.seen["kept letter retried"]++
		trial.undecidedIf(len(trial.kept) > 0 && trial.posted > 0)
		*m = *trial
	}
}

// touch notes who is changing a queue.
func (m *rulesModel) touch(q *ruledQueue, source string) *traffic {
	t := m.traffic[q.name]
	if t == nil {
		t = &traffic{source: source}
		m.traffic[q.name] = t
	}
	if t.source != source {
		m.undecidedIf(t.source == "its rules" && source != q.name) // its own timer races the other's letter
		t.source = "several"
	}
	return t
}

func (m *rulesModel) trafficOf(q *ruledQueue) *traffic {
	if t := m.traffic[q.name]; t != nil {
		return t
	}
	return m.touch(q, "its rules")
}

func (m *rulesModel) carryAll() {
	for len(m.letters) > 0 && !m.undecided {
		l := m.letters[0]
		m.letters = m.letters[1:]
		m.carry(l)
	}
	for name, t := range m.traffic {
		m.undecidedIf(t.source == "several" && (m.posted > 1 || t.arrivals > 2))
		q := m.queues[name]
		if q == nil {
			continue
		}
		// A letter may overtake a delivery that waits for the disk.
		limited := q.rules.MaxLength != settings.None || q.rules.MaxLengthBytes != settings.None
		if m.undecidedIf(t.source == "several" && t.delivered && (limited || q.rules.MaxPriority > 0)); len(t.deaths) == 0 {
			continue
		}
		inSeries := t.deaths[0] != "" && len(slices.Compact(slices.Clone(t.deaths))) == 1
		m.undecidedIf(q.rules.DeadLetter.On && len(t.deaths) > 1 && (!inSeries || t.returns > 1 && t.deaths[0] != "settled"))
		// Within a batch, all arrive before any dies.
		oneLane := q.rules.MaxPriority == 0 && !q.hasRetried() && t.source != "its rules"
		m.undecidedIf(t.arrivals > 1 && t.deaths[0] != "refused" && (q.rules.Deduplication.On || limited && (!oneLane || t.deaths[0] != "maxlen")))
		m.undecidedIf(t.arrivals > 1 && limited && !inSeries || t.returns > 1 && slices.Contains(t.deaths, "maxlen"))
	}
}

func (m *rulesModel) route(exchange, key string) (names []string) {
	if names = fanouts[exchange]; names == nil {
		names = []string{key}
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return m.queues[name] == nil })
}

// publish reports whether the message is acked.
func (m *rulesModel) publish(exchange, routingKey string, c content, delay int64) (acked bool) {
	targets := m.route(exchange, routingKey)
	switch {
	case exchange == delayedExchange && delay > 0:
		m.delayed = append(m.delayed, letter{content: c, from: exchange, routingKey: routingKey, due: m.now.plus(delay)})
	case exchange == onceExchange && len(targets) > 0:
		if m.holds(m.onceKeys[max(0, len(m.onceKeys)-onceKeysMax):], c.key, c.persistent) {
			m.seen["duplicate at an exchange"]++
			break
		}
		if c.key != "" {
			m.onceKeys = append(m.onceKeys, heldKey{key: c.key, until: m.now.plus(onceTTLMillis), lasting: c.persistent})
		}
		m.post(letter{content: c, from: exchange})
	default:
		acked = true
		for _, name := range targets {
			acked = m.arrive(m.queues[name], c, "a publisher", false) && acked
		}
		return acked
	}
	return true
}

func (m *rulesModel) holds(keys []heldKey, key string, mustLast bool) bool {
	return slices.ContainsFunc(keys, func(k heldKey) bool { return k.key == key && (k.lasting || !mustLast) && !m.passed(k.until) })
}

// arrive reports whether the queue has not refused a message.
func (m *rulesModel) arrive(q *ruledQueue, c content, source string, returning bool) bool {
	t := m.touch(q, source)
	t.arrivals++
	keyed := q.rules.Deduplication.On && c.key != ""
	if keyed && !returning {
		if slices.ContainsFunc(q.messages, func(msg *ruledMessage) bool {
			return msg.holdsKey && msg.key == c.key && (q.keeps(msg.content) || !c.persistent)
		}) {
			m.seen["duplicate of a message in the queue"]++
			return true
		}
		if m.holds(q.keys, c.key, c.persistent) {
			m.seen["duplicate of a message that has left"]++
			return true
		}
	}
	msg := &ruledMessage{content: c, lane: 2 * min(c.priority, q.rules.MaxPriority), published: m.now, holdsKey: keyed}
	if q.rules.Overflow != settings.DropHead && q.exceeds(c) {
		if m.seen[string(q.rules.Overflow)]++; q.rules.Overflow == settings.RejectPublish || !q.rules.DeadLetter.On {
			return false
		}
		m.kill(q, msg, "maxlen", "refused")
		return source != "a publisher" // a letter has moved on, and must not be tried again
	}
	if c.expiration != settings.None {
		msg.expires = m.now.plus(c.expiration)
	}
	if keyed && q.rules.Deduplication.TTL > 0 {
		q.keys = append(q.keys, heldKey{c.key, m.now.plus(q.rules.Deduplication.TTL), q.keeps(c)})
	}
	q.messages = append(q.messages, msg)
	if taker := m.taker(q); taker != 0 {
		m.undecidedIf(t.source == "several")
		m.deliver(q, msg, taker, m.consumers[taker].timeout)
	}
	// A batch is sorted by priority before any of it is delivered.
	m.undecidedIf(t.arrivals > 1 && q.rules.MaxPriority > 0 && len(m.consumersOf(q)) > 0)
	m.proceed(q)
	return true
}

// taker returns the consumer that gets the next message, or 0.
func (m *rulesModel) taker(q *ruledQueue) int {
	ids := m.consumersOf(q)
	if q.rules.SingleActive && len(ids) > 0 {
		if q.active != ids[0] && slices.Contains(ids, q.active) && len(q.heldBy(q.active)) > 0 {
			m.seen["handover awaited"]++
			return 0
		}
		q.active, ids = ids[0], ids[:1]
	}
	ids = slices.DeleteFunc(ids, func(id int) bool { return len(q.heldBy(id)) >= m.consumers[id].prefetch })
	if len(ids) == 0 {
		return 0
	}
	m.undecidedIf(len(ids) > 1 && m.consumers[ids[0]].priority == m.consumers[ids[1]].priority) // whose turn it is
	return ids[0]
}

func describeDelivery(id int, redelivered bool, deliveries int64, deaths []death) string {
	return fmt.Sprintf("message %d, redelivered %v, count %d, deaths %v", id, redelivered, deliveries, deaths)
}

func (m *rulesModel) deliver(q *ruledQueue, msg *ruledMessage, consumer int, timeout int64) {
	m.told[consumer] = append(slices.Clip(m.told[consumer]), describeDelivery(msg.id, msg.delivered, msg.deliveries, msg.deaths))
	m.tickets++
	m.trafficOf(q).delivered = true
	msg.ticket, msg.holder, msg.delivered, msg.timeout = m.tickets, consumer, true, moment{}
	if msg.ownTimeout = m.consumers[consumer].ownTimeout; timeout > 0 {
		msg.timeout = m.now.plus(timeout)
	}
	if len(bodyOf(msg.id)) > largeBytes && len(msg.deaths) > 0 {
		m.seen["large dead letter delivered"]++
	}
	if slices.ContainsFunc(msg.deaths, func(d death) bool { return d.count > 1 }) {
		m.seen["repeated death delivered"]++
	}
}

// proceed expires, delivers and trims.
func (m *rulesModel) proceed(q *ruledQueue) {
	overflowing := q.rules.Overflow == settings.DropHead && q.exceeds()
	for _, msg := range q.ready() {
		if m.passed(q.deadline(msg)) {
			m.undecidedIf(overflowing)
			series := ""
			if msg.expires.at == 0 {
				series = fmt.Sprint("expired in lane ", msg.lane)
			}
			m.kill(q, msg, "expired", series)
		}
	}
	for taker := m.taker(q); taker != 0 && len(q.ready()) > 0; taker = m.taker(q) {
		m.undecidedIf(overflowing)
		m.deliver(q, q.ready()[0], taker, m.consumers[taker].timeout)
	}
	for q.rules.Overflow == settings.DropHead && q.exceeds() {
		ready := q.ready()
		lowest := ready[len(ready)-1].lane / 2
		m.seen[string(settings.DropHead)]++
		m.kill(q, ready[slices.IndexFunc(ready, func(msg *ruledMessage) bool { return msg.lane/2 == lowest })], "maxlen", "maxlen")
	}
}

func (m *rulesModel) kill(q *ruledQueue, msg *ruledMessage, reason, series string) {
	q.remove(msg)
	t := m.trafficOf(q)
	t.deaths = append(t.deaths, series)
	if !q.rules.DeadLetter.On {
		return
	}
	m.seen["dead letter: "+reason]++
	c, latest := msg.content, death{q.name, reason, 1}
	c.expiration, c.deaths = settings.None, []death{latest}
	for _, d := range msg.deaths {
		if d.queue == q.name && d.reason == reason {
			c.deaths[0].count += d.count
		} else {
			c.deaths = append(c.deaths, d)
		}
	}
	m.post(letter{content: c, from: q.name})
}

func (m *rulesModel) post(l letter) {
	m.letters = append(m.letters, l)
	m.posted++
}

func (m *rulesModel) carry(l letter) {
	targets, held, atLeastOnce := m.route(l.from, l.routingKey), true, false
	if source := m.queues[l.from]; source != nil {
		rule := source.rules.DeadLetter
		if targets, held, atLeastOnce = m.route(rule.Exchange, rule.Key), false, rule.AtLeastOnce; !rule.On {
			targets = nil
		}
	}
	m.now.late = max(m.now.late, grainMillis)
	var tried, refusers []string
	for _, name := range targets {
		if l.only != nil && !slices.Contains(l.only, name) {
			continue
		}
		at := slices.IndexFunc(l.deaths, func(d death) bool { return d.queue == name })
		if at >= 0 && !slices.ContainsFunc(l.deaths[:at+1], func(d death) bool { return d.reason == "rejected" || d.reason == "delivery_limit" }) {
			m.seen["cycle"]++
			continue
		}
		m.undecidedIf(m.keeps(l.from)) // it may have to wait behind the other
		if tried = append(tried, name); !m.arrive(m.queues[name], l.content, l.from, at >= 0) {
			m.seen["letter refused"]++
			refusers = append(refusers, name)
		}
	}
	lacking := refusers
	if atLeastOnce {
		lacking = slices.Concat(refusers, slices.DeleteFunc(slices.Clone(l.only), func(name string) bool { return slices.Contains(tried, name) }))
	}
	switch {
	case !atLeastOnce && !held:
	case l.only == nil && len(tried) == len(refusers) && (len(tried) == 1 || len(tried) == 0 && atLeastOnce):
		m.kept = append(m.kept, l)
	default:
		for _, name := range lacking {
			l.only = []string{name}
			m.kept = append(m.kept, l)
		}
	}
}

func (m *rulesModel) settle(q *ruledQueue, msg *ruledMessage, outcome shard.Outcome) {
	rules := &q.rules
	msg.ticket = 0
	switch outcome {
	case shard.Accepted:
		q.remove(msg)
		return
	case shard.Rejected:
		m.kill(q, msg, "rejected", "settled")
		return
	}
	m.trafficOf(q).returns++
	if outcome == shard.Released || !rules.CountsDeliveries() {
		return
	}
	msg.deliveries++
	kind := map[shard.Outcome]settings.RetryKind{shard.Returned: settings.RetryReturned, shard.Failed: settings.RetryFailed}[outcome]
	switch {
	case rules.DeliveryLimit != settings.None && msg.deliveries > rules.DeliveryLimit:
		m.kill(q, msg, "delivery_limit", "settled")
	case rules.Retry.Covers(kind):
		msg.expires = q.deadline(msg)
		msg.due = earlier(m.now.plus(rules.Retry.Wait(uint32(msg.deliveries), 0)), msg.expires)
		q.move(msg)
	}
}

// move puts a message behind the others. It takes its key along.
func (q *ruledQueue) move(msg *ruledMessage) {
	q.remove(msg)
	q.messages, msg.holdsKey = append(q.messages, msg), q.rules.Deduplication.On
}

// attend does all that has fallen due.
func (m *rulesModel) attend() {
	for _, name := range ruledQueues {
		if q := m.queues[name]; q != nil && m.passed(m.expiryOf(q)) {
			m.seen["queue expired"]++
			m.undecidedIf(m.nextTimerWithout(name).at == m.now.at)
			m.deleteQueue(name)
		} else if q != nil {
			m.timeOut(q)
			m.release(q)
			m.proceed(q)
		}
	}
	m.delayed = slices.DeleteFunc(m.delayed, func(l letter) bool {
		if !m.passed(l.due) {
			return false
		}
		m.seen["delay ended"]++
		m.post(l)
		return true
	})
}

// nextTimerWithout returns the next timer other than a queue's own expiry.
func (m *rulesModel) nextTimerWithout(name string) moment {
	c := m.clone()
	c.queues[name].rules.Expires = settings.None
	return c.nextTimer()
}

func (m *rulesModel) timeOut(q *ruledQueue) {
	late := q.where(func(msg *ruledMessage) bool { return msg.ticket != 0 && m.passed(msg.timeout) })
	if len(late) == 0 {
		return
	}
	id := late[0].holder
	m.undecidedIf(slices.ContainsFunc(late, func(msg *ruledMessage) bool { return msg.holder != id }))
	m.seen["timeout"]++
	m.end(id, shard.ErrTimedOut)
	held := slices.DeleteFunc(q.heldBy(id), func(msg *ruledMessage) bool { return msg.timeout == moment{} })
	slices.SortStableFunc(held, func(a, b *ruledMessage) int { return cmp.Compare(a.lane, b.lane) })
	for _, msg := range held {
		m.settle(q, msg, shard.Failed)
	}
}

// end detaches a consumer, and tells it if there is a reason.
func (m *rulesModel) end(id int, reason error) {
	c, attached := m.consumers[id]
	if !attached {
		return
	}
	delete(m.consumers, id)
	if m.queues[c.queue].used = m.now; reason != nil {
		m.told[id] = append(slices.Clip(m.told[id]), reason.Error())
	}
}

func (m *rulesModel) release(q *ruledQueue) {
	for _, msg := range q.where(func(msg *ruledMessage) bool { return m.passed(msg.due) }) {
		m.seen["retry ended"]++
		t := m.trafficOf(q)
		t.arrivals++
		m.undecidedIf(t.arrivals > 1 && q.rules.MaxPriority > 0 && len(m.consumersOf(q)) > 0)
		msg.due, msg.lane = moment{}, 2*min(msg.priority, q.rules.MaxPriority)+1
		q.move(msg)
	}
}

func (m *rulesModel) deleteQueue(name string) {
	for _, id := range m.consumersOf(m.queues[name]) {
		m.end(id, shard.ErrDeleted)
	}
	delete(m.queues, name)
	m.kept = slices.DeleteFunc(m.kept, func(l letter) bool { return l.from == name })
}

// setRules leaves open what shard.Queue.SetRules does for messages that are retried.
func (m *rulesModel) setRules(q *ruledQueue, rules settings.Queue) {
	for _, id := range m.consumersOf(q) {
		if c := m.consumers[id]; !c.ownTimeout {
			c.timeout = rules.ConsumerTimeout
			m.consumers[id] = c
		}
	}
	for _, msg := range q.where(func(msg *ruledMessage) bool { return !msg.ownTimeout && rules.ConsumerTimeout <= 0 }) {
		msg.timeout = moment{}
	}
	m.undecidedIf(rules.MessageTTL != q.rules.MessageTTL && q.hasRetried())
	m.undecidedIf(rules.Deduplication.On && !q.rules.Deduplication.On && m.status(q.name).Waiting > 0)
	if q.rules.Deduplication.On && !rules.Deduplication.On {
		m.now.late += periodMillis
		q.keys = nil
		for _, msg := range q.messages {
			msg.holdsKey = false
		}
	}
	if !rules.SingleActive {
		q.active = 0
	}
	q.rules, q.used = rules, m.now
}

// restart also undoes setRules, whose changes are not part of a definition.
func (m *rulesModel) restart() {
	clear(m.consumers)
	m.kept = slices.DeleteFunc(m.kept, func(l letter) bool { return m.queues[l.from] != nil && !m.queues[l.from].keeps(l.content) })
	for _, q := range m.queues {
		q.messages = q.where(func(msg *ruledMessage) bool { return q.keeps(msg.content) })
		q.keys = slices.DeleteFunc(q.keys, func(k heldKey) bool { return !k.lasting })
		for _, msg := range q.messages {
			msg.ticket = 0
		}
		m.setRules(q, q.declared)
	}
	m.attend()
	m.undecidedIf(len(m.kept) > 0 && len(m.traffic) > 0) // those are tried at once
}
