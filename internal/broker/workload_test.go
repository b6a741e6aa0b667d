package broker

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/wire"
)

var (
	exchangeNames = []string{"x0", "x1", "x2", "x3"}
	queueNames    = []string{"q0", "q1", "q2", "q3"}
	routingKeys   = []string{"a", "b", "a.b", "b.a.b"}
	bindingKeys   = []string{"a", "b", "a.b", "*", "#", "a.*", "#.b", "*.#.b"}
)

// A workload does random things to a broker and to a model, and fails when they differ.
type workload struct {
	*client
	random *rand.Rand
	model  *model
	before *model // the model without the operation under way
	lastID int

	held     []holding
	everSeen map[string]map[int]bool // by queue, the messages that were delivered
}

type holding struct {
	*received
	queue string
	id    int
}

func newWorkload(c *client, seed uint64) *workload {
	return &workload{client: c, random: rand.New(rand.NewPCG(seed, 3)), model: newModel(), before: newModel(), everSeen: map[string]map[int]bool{}}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (w *workload) chance(percent int) bool { return w.random.IntN(100) < percent }

// run does some operations. It stops at the first error, as of a failed disk.
func (w *workload) run(operations int) error {
	for range operations {
		w.before = w.model.clone()
		if err := w.step(); err != nil {
			return err
		}
		w.settleDown()
		select {
		case <-w.broker.Failed():
			return errors.New("the broker has failed")
		default:
		}
		if err := w.compareCounts(); err != nil {
			return err
		}
	}
	w.before = w.model.clone()
	return nil
}

func (w *workload) step() error {
	name := pick(w.random, queueNames)
	switch n := w.random.IntN(100); {
	case w.model.queues[name] == nil:
		return w.declareQueue(name)
	case n < 6:
		return w.declareExchange(pick(w.random, exchangeNames))
	case n < 18:
		return w.toggleBinding()
	case n < 19:
		exchange := pick(w.random, exchangeNames)
		w.model.deleteExchange(exchange)
		return w.DeleteExchange(exchange, false)
	case n < 20:
		w.model.deleteQueue(name)
		w.held = slices.DeleteFunc(w.held, func(h holding) bool { return h.queue == name })
		_, err := w.DeleteQueue(name, false, false)
		return err
	case n < 22:
		return w.purge(name)
	case n < 55:
		return w.publishSome()
	case n < 65:
		return w.getOne(name)
	case n < 78:
		return w.consumeSome(name)
	case n < 94:
		w.settleSome()
	default:
		w.pause(time.Duration(w.random.IntN(4000)) * time.Millisecond)
	}
	return nil
}

func (w *workload) declareQueue(name string) error {
	q := &modelQueue{durable: w.chance(80), quorum: w.chance(25)}
	w.model.queues[name] = q
	spec := catalog.QueueSpec{Name: name, Durable: q.durable}
	if q.quorum {
		spec.Arguments = wire.Table{}.Append("x-queue-type", wire.String("quorum"))
	}
	_, err := w.DeclareQueue(spec, false)
	return err
}

func (w *workload) declareExchange(name string) error {
	x, exists := w.model.exchanges[name]
	if !exists {
		x = modelExchange{kind: pick(w.random, []string{"direct", "fanout", "topic"}), durable: w.chance(80), autoDelete: w.chance(20)}
		if w.chance(30) {
			x.alternate = pick(w.random, exchangeNames)
		}
		w.model.exchanges[name] = x
	}
	spec := catalog.ExchangeSpec{Name: name, Kind: x.kind, Durable: x.durable, AutoDelete: x.autoDelete}
	if x.alternate != "" {
		spec.Arguments = wire.Table{}.Append("alternate-exchange", wire.String(x.alternate))
	}
	return w.DeclareExchange(spec)
}

func (w *workload) toggleBinding() error {
	b := modelBinding{pick(w.random, exchangeNames), pick(w.random, queueNames), pick(w.random, bindingKeys), w.chance(20)}
	if b.toExchange {
		b.destination = pick(w.random, exchangeNames)
	}
	if existing := slices.Collect(maps.Keys(w.model.bindings)); len(existing) > 0 && w.chance(20) {
		slices.SortFunc(existing, func(a, b modelBinding) int { return slices.Compare([]byte(fmt.Sprint(a)), []byte(fmt.Sprint(b))) })
		b = pick(w.random, existing)
		w.model.unbind(func(other modelBinding) bool { return other == b })
		return w.Unbind(b.spec())
	}
	if _, exists := w.model.exchanges[b.source]; !exists {
		return w.declareExchange(b.source)
	}
	if !w.model.hasEnds(b) {
		if err := w.Bind(b.spec()); err == nil {
			w.t.Fatalf("%+v was bound without its destination", b)
		}
		return nil
	}
	w.model.bindings[b] = true
	return w.Bind(b.spec())
}

func (w *workload) purge(name string) error {
	q := w.model.queues[name]
	want := q.ready()
	q.messages = slices.DeleteFunc(q.messages, func(m modelMessage) bool { return !m.held })
	got, err := w.PurgeQueue(name)
	if err == nil && got != want {
		w.t.Fatalf("purged %d from %s, want %d", got, name, want)
	}
	return err
}

func (w *workload) publishSome() error {
	count, persistentPercent := 1+w.random.IntN(1<<w.random.IntN(5)), pick(w.random, []int{0, 50, 100, 100})
	var exchange string
	var keys []string
	for i := range count {
		if i == 0 || w.chance(30) {
			exchange, keys = pick(w.random, exchangeNames), []string{pick(w.random, routingKeys), pick(w.random, routingKeys)}
			if _, exists := w.model.exchanges[exchange]; !exists || w.chance(30) {
				exchange, keys = "", []string{pick(w.random, queueNames), pick(w.random, queueNames)}
			}
			keys = keys[:1+w.random.IntN(5)/4]
		}
		p := properties{persistent: w.chance(persistentPercent)}
		if len(keys) > 1 {
			p.headers = wire.Table{}.Append(pick(w.random, []string{"CC", "BCC"}), wire.Array(wire.String(keys[1])))
		}
		w.lastID++
		targets := w.model.route(exchange, keys...)
		for _, name := range targets {
			q := w.model.queues[name]
			q.messages = append(q.messages, modelMessage{id: w.lastID, persistent: p.persistent})
		}
		if routed, err := w.publish(exchange, keys[0], w.lastID, p); err != nil || routed != (len(targets) > 0) {
			w.t.Fatalf("message %d to %q with %q: routed %v, error %v, want %v", w.lastID, exchange, keys, routed, err, targets)
		}
	}
	if slices.Contains(w.confirmed(count), false) {
		return errNacked
	}
	return nil
}

// accept checks a delivery against the model.
func (w *workload) accept(queue string, r *received, noAck bool) error {
	want, ok := w.model.queues[queue].take(noAck)
	id, err := w.identify(r)
	if err != nil {
		return err
	}
	if !ok || id != want.id || r.redelivered != want.delivered {
		w.t.Fatalf("%s delivered message %d, redelivered %v; want %+v (%v)", queue, id, r.redelivered, want, ok)
	}
	if !noAck {
		w.held = append(w.held, holding{r, queue, id})
	}
	if w.everSeen[queue] == nil {
		w.everSeen[queue] = map[int]bool{}
	}
	w.everSeen[queue][id] = true
	return nil
}

func (w *workload) getOne(name string) error {
	noAck := w.chance(30)
	r, err := w.get(name, noAck)
	if err != nil {
		return err
	}
	if r != nil {
		return w.accept(name, r, noAck)
	}
	if ready := w.model.queues[name].ready(); ready > 0 {
		w.t.Fatalf("%s is empty, want %d messages", name, ready)
	}
	return nil
}

func (w *workload) consumeSome(name string) error {
	options := shard.ConsumerOptions{NoAck: w.chance(10), Prefetch: 1 + w.random.IntN(20)}
	want := w.model.queues[name].ready()
	if !options.NoAck {
		want = min(want, options.Prefetch)
	}
	in, err := w.consume(name, options, nil)
	if err != nil {
		return err
	}
	w.settleDown()
	err = w.Cancel(in.Subscription)
	messages := in.drain()
	for _, r := range messages {
		err = errors.Join(err, w.accept(name, r, options.NoAck))
	}
	if err == nil && len(messages) != want {
		err = fmt.Errorf("%s delivered %d messages, want %d", name, len(messages), want)
	}
	return err
}

func (w *workload) settleSome() {
	percent, requeue := pick(w.random, []int{20, 80, 100}), w.chance(30)
	var chosen []*received
	w.random.Shuffle(len(w.held), func(i, j int) { w.held[i], w.held[j] = w.held[j], w.held[i] })
	w.held = slices.DeleteFunc(w.held, func(h holding) bool {
		if !w.chance(percent) {
			return false
		}
		w.model.queues[h.queue].settle(h.id, requeue)
		chosen = append(chosen, h.received)
		return true
	})
	if requeue {
		w.settle(shard.Failed, chosen...)
	} else {
		w.settle(shard.Accepted, chosen...)
	}
}

func (w *workload) compareCounts() error {
	for name, q := range w.model.queues {
		status, err := w.InspectQueue(name)
		if err != nil {
			return err
		}
		if status.Ready != q.ready() {
			return fmt.Errorf("%s has %d ready, want %d", name, status.Ready, q.ready())
		}
	}
	return nil
}

// hasDefinitions reports whether the broker has a model's exchanges and queues,
// no others, and routes every key as it does.
func (w *workload) hasDefinitions(m *model) bool {
	for _, name := range queueNames {
		if _, err := w.InspectQueue(name); (err == nil) != (m.queues[name] != nil) {
			return false
		}
	}
	var route catalog.Route
	for _, name := range exchangeNames {
		x, err := w.vhost.Exchange([]byte(name))
		if _, want := m.exchanges[name]; (err == nil) != want {
			return false
		} else if !want {
			continue
		}
		for _, key := range slices.Concat(routingKeys, bindingKeys) {
			route.Find(x, [][]byte{[]byte(key)}, nil)
			var names []string
			for _, q := range route.Queues {
				names = append(names, q.Name)
			}
			if slices.Sort(names); !slices.Equal(names, m.route(name, key)) {
				return false
			}
		}
	}
	return true
}
