package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

func TestRulesMatchAPlainModelUnderAnyTuning(t *testing.T) {
	var mu sync.Mutex
	seen, runs := map[string]int{}, 0
	const seeds = 120
	t.Cleanup(func() {
		t.Log(seen)
		for _, kind := range []string{
			"dead letter: rejected", "dead letter: expired", "dead letter: maxlen", "dead letter: delivery_limit", "cycle",
			"large dead letter delivered", "repeated death delivered", "letter refused", "kept letter retried",
			"drop-head", "reject-publish", "reject-publish-dlx", "delay ended", "retry ended", "timeout", "queue expired", "handover awaited",
			"duplicate of a message in the queue", "duplicate of a message that has left", "duplicate at an exchange", "set rules", "restart",
		} {
			if runs >= seeds && seen[kind] < 10 {
				t.Errorf("the workload has all but stopped reaching %q", kind)
			}
		}
	})
	eachSeed(t, seeds, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			w := newRulesWorkload(t, seed)
			defer func() { w.must(w.stop()) }()
			for range 400 {
				w.attempt(w.choose())
			}
			w.checkNothingLeaks()
			mu.Lock()
			defer mu.Unlock()
			runs++
			for kind, n := range w.model.seen {
				seen[kind] += n
			}
		})
	})
}

// A rulesWorkload does random things to queues with random rules and to a
// rulesModel, and fails when they differ.
type rulesWorkload struct {
	*client
	random  *rand.Rand
	model   *rulesModel
	lastID  int // of messages and consumers
	history []string

	inboxes   map[int]*inbox
	unsettled []unsettled // also those that a timeout or a deletion has taken back
}

type unsettled struct {
	*received
	queue  string
	ticket int
}

// An operation is one thing to do, to the model and to the broker. Each returns the answer.
type operation struct {
	kind, detail string
	predict      func(m *rulesModel) string
	perform      func() string
}

func newRulesWorkload(t *testing.T, seed uint64) *rulesWorkload {
	w := &rulesWorkload{client: mustOpenClient(t, vfs.NewMem(vfs.Seed(seed)), crampedOptions(seed)),
		random: rand.New(rand.NewPCG(seed, 4)), model: newRulesModel(time.Now().UnixMilli()), inboxes: map[int]*inbox{}}
	w.must(w.declareHoldingExchanges(onceKeysMax, onceTTLMillis))
	return w
}

func (c *client) declareHoldingExchanges(keysMax, keyTTLMillis int64) error {
	return errors.Join(
		c.DeclareExchange(catalog.ExchangeSpec{Name: deadExchange, Kind: "fanout", Durable: true}),
		c.DeclareExchange(catalog.ExchangeSpec{Name: delayedExchange, Kind: settings.DelayedExchange, Durable: true,
			Arguments: wire.Table{}.Append(settings.DelayedType, wire.String("direct"))}),
		c.DeclareExchange(catalog.ExchangeSpec{Name: onceExchange, Kind: settings.DeduplicatedExchange, Durable: true,
			Arguments: wire.Table{}.Append("x-cache-size", wire.Int(keysMax)).Append("x-cache-ttl", wire.Int(keyTTLMillis))}))
}

// engine returns a queue without using it, or nil.
func (c *client) engine(name string) *queue {
	if holder := c.vhost.Hidden(name); holder != nil {
		return c.broker.queue(holder)
	}
	q, _ := c.findQueue(catalog.Read, name)
	return q
}

func (w *rulesWorkload) must(err error) {
	w.t.Helper()
	if err != nil {
		for name, q := range w.model.queues {
			w.t.Logf("%s has rules %+v", name, q.rules)
		}
		w.t.Fatalf("%v\nafter:\n%s", err, strings.Join(w.history[max(0, len(w.history)-*historyLines):], "\n"))
	}
}

func (w *rulesWorkload) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *rulesWorkload) millis() int64 { return 2000 + w.random.Int64N(40_000) }

// attempt does an operation and pauses, unless that leaves the model undecided, now or later.
func (w *rulesWorkload) attempt(op operation) {
	const forever = 1 << 60
	m, want := w.model.clone(), ""
	m.step(func() { want = op.predict(m) })
	pause := m.now.late + grainMillis + 1 + w.random.Int64N(pick(w.random, []int64{100, 100, 500, 4000}))
	m.advanceTo(w.model.now.at + pause)
	future := m.clone()
	if future.advanceTo(forever); future.undecided {
		return
	}
	m.seen[op.kind]++
	w.history = append(w.history, fmt.Sprintf("%d: %s %s: %s %v", w.model.now.at%1e7, op.kind, op.detail, want, m.told))
	w.model = m
	if got := op.perform(); got != want {
		w.must(fmt.Errorf("the answer is %s, want %s", got, want))
	}
	w.pause(time.Duration(pause) * time.Millisecond)
	w.compare()
}

func deathsOf(r *received) (deaths []death) {
	list, _ := r.properties.Headers().Get(deathHeader)
	for d := range list.Items() {
		count, _ := wire.Table(d.Data).Get("count")
		n, _ := count.Int()
		deaths = append(deaths, death{string(fieldOf(d, "queue")), string(fieldOf(d, "reason")), n})
	}
	return deaths
}

func (w *rulesWorkload) compare() {
	for _, id := range slices.Sorted(maps.Keys(w.inboxes)) {
		in := w.inboxes[id]
		var told []string
		for _, r := range in.drain() {
			message, err := w.identify(r)
			w.must(err)
			told = append(told, describeDelivery(message, r.redelivered, int64(r.deliveries), deathsOf(r)))
			w.remember(id, message, r)
		}
		if reason := in.reason(); reason != nil {
			told = append(told, reason.Error())
		}
		if !slices.Equal(told, w.model.told[id]) {
			w.must(fmt.Errorf("consumer %d was told %q, want %q", id, told, w.model.told[id]))
		}
		if _, attached := w.model.consumers[id]; !attached {
			delete(w.inboxes, id)
		}
	}
	for _, name := range ruledQueues {
		got := shard.Status{Deleted: true}
		if q := w.engine(name); q != nil {
			got = q.Status()
		}
		if want := w.model.status(name); got != want {
			w.must(fmt.Errorf("%s is %+v, want %+v", name, got, want))
		}
	}
	if got := w.engine(catalog.DelayedPrefix + delayedExchange).Status().Waiting; got != len(w.model.delayed) {
		w.must(fmt.Errorf("%d messages are delayed, want %d", got, len(w.model.delayed)))
	}
}

// remember pairs a delivery with its ticket, if the consumer still holds it.
func (w *rulesWorkload) remember(consumer, message int, r *received) {
	for name, q := range w.model.queues {
		held := q.heldBy(consumer)
		slices.SortFunc(held, func(a, b *ruledMessage) int { return a.ticket - b.ticket })
		for _, msg := range held {
			if msg.id == message && !slices.ContainsFunc(w.unsettled, func(u unsettled) bool { return u.ticket == msg.ticket }) {
				w.unsettled = append(w.unsettled, unsettled{r, name, msg.ticket})
				return
			}
		}
	}
}

func (w *rulesWorkload) choose() operation {
	name := pick(w.random, []string{"work", "work", "work", "dead", "dead", "audit"})
	switch n := w.random.IntN(200); {
	case w.model.queues[name] == nil:
		return w.declare(name)
	case n < 2:
		return w.delete(name)
	case n < 5:
		return w.purge(name)
	case n < 11:
		return w.restart()
	case n < 17:
		return w.setRules(name)
	case n < 27:
		return w.subscribe(name)
	case n < 37 && len(w.inboxes) > 0:
		return w.cancel(pick(w.random, slices.Sorted(maps.Keys(w.inboxes))))
	case n < 70:
		return w.getOne(name)
	case n < 125 && len(w.unsettled) > 0:
		return w.settleSome(pick(w.random, w.unsettled).queue)
	}
	return w.publishSome(name)
}

// arguments builds a table.
type arguments struct{ wire.Table }

func (a *arguments) number(name string, n int64) { a.Table = a.Append(name, wire.Int(n)) }
func (a *arguments) text(name, text string)      { a.Table = a.Append(name, wire.String(text)) }
func (a *arguments) flag(name string)            { a.Table = a.Append(name, wire.Bool(true)) }

func (w *rulesWorkload) randomRules(label settings.Label) (wire.Table, settings.Queue) {
	var a arguments
	a.text("x-queue-type", string(label))
	if w.chance(35) {
		a.number("x-message-ttl", pick(w.random, []int64{0, w.millis(), w.millis(), w.millis(), w.millis()}))
	}
	if w.chance(15) {
		a.number("x-expires", w.millis())
	}
	if w.chance(35) {
		a.number("x-max-length", w.random.Int64N(10))
	}
	if w.chance(25) {
		a.number("x-max-length-bytes", 100+w.random.Int64N(2000))
	}
	a.text("x-overflow", pick(w.random, []string{"drop-head", "reject-publish", "reject-publish-dlx"}))
	if w.chance(75) {
		a.text("x-dead-letter-exchange", pick(w.random, []string{"", deadExchange}))
		a.text("x-dead-letter-routing-key", pick(w.random, []string{"work", "work", "work", "dead", "dead", "nowhere"}))
		a.text("x-dead-letter-strategy", pick(w.random, []string{"at-most-once", "at-least-once"}))
	}
	if w.chance(35) {
		a.number("x-max-priority", 1+w.random.Int64N(3))
	}
	if w.chance(30) {
		a.flag("x-single-active-consumer")
	}
	if w.chance(35) {
		a.number("x-delivery-limit", w.random.Int64N(3))
	}
	if w.chance(20) {
		a.number("x-consumer-timeout", w.millis())
	}
	if w.chance(45) {
		least := w.millis() / 4
		a.number("x-delayed-retry-min", least)
		a.number("x-delayed-retry-max", least+w.millis())
		a.text("x-delayed-retry-type", pick(w.random, []string{"all", "all", "failed", "returned"}))
		if w.chance(50) {
			a.number("x-delayed-retry-multiplier", 2)
		}
	}
	if w.chance(40) {
		a.flag("x-message-deduplication")
		a.number("x-cache-ttl", pick(w.random, []int64{0, w.millis()}))
	}
	rules, wrong := settings.ForQueue(a.Table)
	if wrong != nil {
		w.t.Fatalf("%+v", wrong)
	}
	return a.Table, rules
}

func (w *rulesWorkload) declare(name string) operation {
	table, rules := w.randomRules(pick(w.random, []settings.Label{settings.Classic, settings.Classic, settings.Quorum}))
	return operation{"declare", fmt.Sprintf("%s %+v", name, rules), func(m *rulesModel) string {
		m.queues[name] = &ruledQueue{name: name, declared: rules, rules: rules, used: m.now}
		return ""
	}, func() string {
		_, err := w.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: table}, false)
		w.must(errors.Join(err, w.Bind(catalog.BindingSpec{Source: delayedExchange, Destination: name, Key: name})))
		for exchange, names := range fanouts {
			if slices.Contains(names, name) {
				w.must(w.Bind(catalog.BindingSpec{Source: exchange, Destination: name}))
			}
		}
		return ""
	}}
}

func (w *rulesWorkload) delete(name string) operation {
	return operation{"delete", name, func(m *rulesModel) string {
		defer m.deleteQueue(name)
		return fmt.Sprint(len(m.queues[name].ready()), nil)
	}, func() string { return fmt.Sprint(w.DeleteQueue(name, false, false)) }}
}

func (w *rulesWorkload) purge(name string) operation {
	return operation{"purge", name, func(m *rulesModel) string {
		q := m.queues[name]
		before := len(q.messages) + m.status(name).Letters
		m.kept = slices.DeleteFunc(m.kept, func(l letter) bool { return l.from == name })
		q.messages = q.where(func(msg *ruledMessage) bool { return msg.ticket != 0 })
		return fmt.Sprint(before-len(q.messages), nil)
	}, func() string { return fmt.Sprint(w.PurgeQueue(name)) }}
}

func (w *rulesWorkload) restart() operation {
	options := crampedOptions(w.random.Uint64())
	return operation{"restart", "", func(m *rulesModel) string {
		m.restart()
		return ""
	}, func() string {
		w.must(w.stop())
		w.client, w.unsettled = mustOpenClient(w.t, w.disk.Reboot(), options), nil
		clear(w.inboxes)
		return ""
	}}
}

func (w *rulesWorkload) setRules(name string) operation {
	_, rules := w.randomRules(w.model.queues[name].rules.Label)
	return operation{"set rules", fmt.Sprintf("%s %+v", name, rules), func(m *rulesModel) string {
		m.setRules(m.queues[name], rules)
		m.proceed(m.queues[name])
		return ""
	}, func() string {
		w.engine(name).SetRules(rules, &w.due)
		return ""
	}}
}

func (w *rulesWorkload) subscribe(name string) operation {
	w.lastID++
	id := w.lastID
	c := ruledConsumer{queue: name, priority: w.random.Int64N(4), prefetch: 1 + w.random.IntN(4), timeout: w.model.queues[name].rules.ConsumerTimeout}
	var a arguments
	if a.number("x-priority", c.priority); w.chance(30) {
		c.timeout, c.ownTimeout = pick(w.random, []int64{0, w.millis(), w.millis()}), true
		a.number("x-consumer-timeout", c.timeout)
	}
	return operation{"subscribe", fmt.Sprintf("%d %+v", id, c), func(m *rulesModel) string {
		m.consumers[id] = c
		m.proceed(m.queues[name])
		return ""
	}, func() string {
		in, err := w.consume(name, shard.ConsumerOptions{Prefetch: c.prefetch}, a.Table)
		w.must(err)
		w.inboxes[id] = in
		return ""
	}}
}

func (w *rulesWorkload) cancel(id int) operation {
	return operation{"cancel", fmt.Sprint(id), func(m *rulesModel) string {
		q := m.queues[m.consumers[id].queue]
		m.end(id, nil)
		m.proceed(q)
		return ""
	}, func() string {
		w.must(w.Cancel(w.inboxes[id].Subscription))
		return ""
	}}
}

func (w *rulesWorkload) getOne(name string) operation {
	w.lastID++
	id, noAck := w.lastID, w.chance(15)
	return operation{"get", fmt.Sprint(name, " no-ack ", noAck), func(m *rulesModel) string {
		q := m.queues[name]
		q.used = m.now
		if ready := q.ready(); len(ready) > 0 {
			if m.deliver(q, ready[0], id, q.rules.ConsumerTimeout); noAck {
				q.remove(ready[0])
			}
		}
		return ""
	}, func() string {
		r, err := w.get(name, noAck)
		w.must(err)
		if w.inboxes[id] = new(inbox); r != nil {
			w.inboxes[id].messages = []*received{r}
		}
		return ""
	}}
}

func (w *rulesWorkload) settleSome(name string) operation {
	outcome := pick(w.random, []shard.Outcome{shard.Accepted, shard.Rejected, shard.Rejected, shard.Returned, shard.Returned, shard.Failed, shard.Released})
	chosen := slices.DeleteFunc(slices.Clone(w.unsettled), func(u unsettled) bool { return u.queue != name })
	w.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	if w.chance(50) { // or few messages would die twice
		slices.SortStableFunc(chosen, func(a, b unsettled) int { return len(deathsOf(b.received)) - len(deathsOf(a.received)) })
	}
	chosen = chosen[:min(len(chosen), pick(w.random, []int{1, 1, 2, 5}))]
	// Those of a deleted queue of the same name must not split the others.
	slices.SortStableFunc(chosen, func(a, b unsettled) int { return cmp.Compare(a.from.Queue(), b.from.Queue()) })
	return operation{"settle", fmt.Sprint(name, " with outcome ", outcome), func(m *rulesModel) string {
		q := m.queues[name]
		if q == nil {
			return ""
		}
		for _, u := range chosen {
			for _, msg := range q.where(func(msg *ruledMessage) bool { return msg.ticket == u.ticket }) {
				m.told[0] = append(m.told[0], strconv.Itoa(msg.id)) // for the history
				m.settle(q, msg, outcome)
			}
		}
		m.release(q)
		m.proceed(q)
		return ""
	}, func() string {
		var messages []*received
		for _, u := range chosen {
			messages = append(messages, u.received)
		}
		w.settle(outcome, messages...)
		w.unsettled = slices.DeleteFunc(w.unsettled, func(u unsettled) bool { return slices.Contains(chosen, u) })
		return ""
	}}
}

func (c content) properties(delay int64) properties {
	var a arguments
	if a.text("x-deduplication-header", c.key); delay > 0 {
		a.number(settings.DelayHeader, delay)
	}
	p := properties{persistent: c.persistent, priority: uint8(c.priority), headers: a.Table}
	if c.expiration != settings.None {
		p.expiration = strconv.FormatInt(c.expiration, 10)
	}
	return p
}

func (w *rulesWorkload) publishSome(name string) operation {
	exchange := pick(w.random, []string{"", "", "", "", "", delayedExchange, delayedExchange, onceExchange, deadExchange})
	delay := pick(w.random, []int64{0, 1 + w.random.Int64N(1000), w.millis(), w.millis()})
	batch := make([]content, pick(w.random, []int{1, 1, 2, 3, 6}))
	for i := range batch {
		w.lastID++
		batch[i] = content{id: w.lastID, persistent: w.chance(80), priority: w.random.Int64N(4), expiration: settings.None}
		if w.chance(70) {
			batch[i].key = strconv.Itoa(w.random.IntN(12))
		}
		if w.chance(20) {
			batch[i].expiration = pick(w.random, []int64{0, w.millis(), w.millis(), w.millis()})
		}
	}
	return operation{"publish", fmt.Sprintf("to %q %s, delay %d, %v", exchange, name, delay, batch), func(m *rulesModel) string {
		var acks []bool
		for _, c := range batch {
			acks = append(acks, m.publish(exchange, name, c, delay))
		}
		return fmt.Sprint(acks)
	}, func() string {
		for _, c := range batch {
			_, err := w.publish(exchange, name, c.id, c.properties(delay))
			w.must(err)
		}
		return fmt.Sprint(w.confirmed(len(batch)))
	}}
}

// checkNothingLeaks deletes the queues, and expects the disk to be given back.
func (w *rulesWorkload) checkNothingLeaks() {
	for _, name := range ruledQueues {
		_, err := w.DeleteQueue(name, false, false)
		w.must(err)
	}
	w.pause(time.Minute)
	if used := w.disk.Usage(); used > 48<<10 {
		w.t.Errorf("no queue is left, and %d bytes of disk are in use", used)
	}
}
