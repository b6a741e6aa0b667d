package broker

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

// A crash may repeat dead letters and undo settlements, so no model can say
// exactly what is left. These rules drop nothing, and a ledger of what the client
// was told says what must still be there, and what must not come.
//
//	jobs ──dead letters──> dead (refuses when full), audit
//	later ──> due (refuses when full)
//	once ──> passed
//	retried, unique and brief stand alone
var crashQueues = []string{"jobs", "retried", "unique", "brief", "due", "passed", "dead", "audit"}

const (
	jobsTTLMillis      = 3000
	crashRetryMillis   = 700
	crashKeyTTLMillis  = 3_600_000
	crashExpiresMillis = 2500
	forbiddenHeader    = "must be dropped"
)

func crashArguments(seed uint64) map[string]wire.Table {
	random := rand.New(rand.NewPCG(seed, 5))
	var jobs, retried, unique, brief, refusing arguments
	jobs.text("x-dead-letter-exchange", deadExchange)
	jobs.text("x-dead-letter-strategy", "at-least-once")
	jobs.text("x-overflow", []string{"drop-head", "reject-publish-dlx", "reject-publish"}[seed%3])
	jobs.number("x-max-length", 6)
	jobs.number("x-max-length-bytes", 1500)
	jobs.number("x-message-ttl", jobsTTLMillis)
	jobs.number("x-delivery-limit", 1)
	jobs.number("x-consumer-timeout", 2500)
	for _, a := range []*arguments{&jobs, &retried, &unique} {
		a.number("x-delayed-retry-min", crashRetryMillis)
		a.number("x-delayed-retry-jitter", 10)
		a.number("x-max-priority", random.Int64N(3))
	}
	unique.flag("x-message-deduplication")
	unique.number("x-cache-ttl", crashKeyTTLMillis*int64(seed%2))
	brief.number("x-expires", crashExpiresMillis)
	brief.number("x-max-priority", 2)
	refusing.number("x-max-length", 4)
	refusing.text("x-overflow", "reject-publish")
	return map[string]wire.Table{"jobs": jobs.Table, "retried": retried.Table, "unique": unique.Table, "brief": brief.Table, "dead": refusing.Table, "due": refusing.Table}
}

// An account is the ledger's entry for one message.
type account struct {
	content
	queue     string
	delay     int64
	confirmed bool
	accepted  map[string]bool // by queue
	counts    map[string]uint32

	earliest int64 // before this it must not be delivered
	expires  int64 // nor expire
}

// owed reports whether the message must still be somewhere.
func (a *account) owed() bool {
	return a.confirmed && !a.accepted[a.queue] && (a.queue != "jobs" || !a.accepted["dead"] || !a.accepted["audit"])
}

type crashWorkload struct {
	*client
	seed     uint64
	random   *rand.Rand
	accounts []*account // by id
	held     []holding

	briefUsed int64 // no later than its last use
}

// A breach is a broken promise, where any other error is that of a failed disk.
type breach struct{ error }

func breachf(format string, args ...any) error { return breach{fmt.Errorf(format, args...)} }

func nowMillis() int64 { return time.Now().UnixMilli() }

// declare makes whatever is missing, and forgets the messages of a queue that has rightly expired.
func (w *crashWorkload) declare() error {
	if q := w.engine("brief"); q == nil || q.Status().Deleted {
		for _, a := range w.accounts {
			if a.queue == "brief" && a.owed() && nowMillis() < w.briefUsed+crashExpiresMillis {
				return breachf("brief has expired early")
			}
			a.accepted["brief"] = true
		}
	}
	w.briefUsed = nowMillis()
	err := w.declareHoldingExchanges(1000, crashKeyTTLMillis)
	tables := crashArguments(w.seed)
	for _, name := range crashQueues {
		_, failure := w.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: tables[name]}, false)
		err = errors.Join(err, failure)
	}
	for _, b := range [][2]string{{deadExchange, "dead"}, {deadExchange, "audit"}, {delayedExchange, "due"}, {onceExchange, "passed"}} {
		err = errors.Join(err, w.Bind(catalog.BindingSpec{Source: b[0], Destination: b[1], Key: b[1]}))
	}
	return err
}

func (w *crashWorkload) run(operations int) error {
	if err := w.declare(); err != nil {
		return err
	}
	for range operations {
		var err error
		switch n := w.random.IntN(100); {
		case n < 35:
			err = w.publishSome(pick(w.random, []string{"jobs", "jobs", "retried", "unique", "brief", "due", "passed"}))
		case n < 60:
			_, err = w.takeSome(pick(w.random, crashQueues), 1+w.random.IntN(4))
		case n < 85:
			err = w.settleSome()
		default:
			w.pause(time.Duration(w.random.IntN(1500)) * time.Millisecond)
			err = w.declare()
		}
		if w.settleDown(); err != nil {
			return err
		}
		select {
		case <-w.broker.Failed():
			return errors.New("the broker has failed")
		default:
		}
	}
	return nil
}

func (w *crashWorkload) publishSome(queue string) error {
	var batch []*account
	for range 1 + w.random.IntN(4) {
		a := &account{queue: queue, accepted: map[string]bool{}, counts: map[string]uint32{}, expires: nowMillis() + jobsTTLMillis}
		a.content = content{id: len(w.accounts), persistent: true, priority: w.random.Int64N(3), key: strconv.Itoa(len(w.accounts)), expiration: settings.None}
		switch {
		case queue == "due":
			a.delay = 1 + w.random.Int64N(3000)
			a.earliest = nowMillis() + a.delay
		case queue == "brief":
			a.priority = 1 + a.priority%2 // so that its first lane is never used
		case queue == "jobs" && w.random.IntN(3) == 0:
			a.expiration = w.random.Int64N(jobsTTLMillis)
			a.expires = nowMillis() + a.expiration
		}
		w.accounts, batch = append(w.accounts, a), append(batch, a)
	}
	return w.send(batch)
}

// send marks a message that has been confirmed before as one to be dropped.
func (w *crashWorkload) send(batch []*account) error {
	for _, a := range batch {
		p := a.properties(a.delay)
		if a.confirmed {
			p.headers = p.headers.Append(forbiddenHeader, wire.Bool(true))
		}
		exchange := map[string]string{"due": delayedExchange, "passed": onceExchange}[a.queue]
		if _, err := w.publish(exchange, a.queue, a.id, p); err != nil {
			return err
		}
	}
	for i, acked := range w.confirmed(len(batch)) {
		batch[i].confirmed = batch[i].confirmed || acked
	}
	return nil
}

// sendAgain repeats every message whose key must be held, and every one that a
// publisher would repeat for lack of a confirm.
func (w *crashWorkload) sendAgain() error {
	return w.send(slices.DeleteFunc(slices.Clone(w.accounts), func(a *account) bool {
		return a.queue != "passed" && (a.queue != "unique" || a.accepted["unique"] && w.seed%2 == 0)
	}))
}

// takeSome gets up to a number of messages, and checks that each may come now.
func (w *crashWorkload) takeSome(queue string, most int) (taken int, err error) {
	for ; taken < most; taken++ {
		r, err := w.get(queue, false)
		if r == nil {
			return taken, err
		}
		id, err := w.identify(r)
		if err != nil {
			return taken, err
		}
		if err := w.checkDelivery(queue, w.accounts[id], r); err != nil {
			return taken, breachf("message %d in %s: %w", id, queue, err)
		}
		w.held = append(w.held, holding{r, queue, id})
	}
	return taken, nil
}

func (w *crashWorkload) checkDelivery(queue string, a *account, r *received) error {
	_, forbidden := r.properties.Headers().Get(forbiddenHeader)
	twice := slices.ContainsFunc(w.held, func(h holding) bool { return h.queue == queue && h.id == a.id })
	deaths := deathsOf(r)
	switch dead := queue == "dead" || queue == "audit"; {
	case forbidden:
		return errors.New("its key was not held")
	case twice && (queue == "retried" || queue == "unique"):
		return errors.New("it is there twice")
	case !dead && r.atMillis < a.earliest:
		return fmt.Errorf("it came %d ms early", a.earliest-r.atMillis)
	case r.deliveries < a.counts[queue]:
		return fmt.Errorf("its count went back from %d to %d", a.counts[queue], r.deliveries)
	case queue == "jobs" && r.deliveries > 1:
		return errors.New("it has passed its delivery limit")
	case dead && (len(deaths) != 1 || deaths[0].count != 1 || a.queue != "jobs"):
		return fmt.Errorf("its deaths are %v", deaths)
	case dead && deaths[0].reason == "expired" && r.atMillis < a.expires:
		return errors.New("it expired early")
	case !dead && queue != a.queue:
		return fmt.Errorf("it was sent to %s", a.queue)
	}
	return nil
}

func (w *crashWorkload) settleSome() error {
	w.random.Shuffle(len(w.held), func(i, j int) { w.held[i], w.held[j] = w.held[j], w.held[i] })
	n := min(len(w.held), 1+w.random.IntN(4))
	var retried []holding
	for _, h := range w.held[:n] {
		outcome := pick(w.random, []shard.Outcome{shard.Accepted, shard.Returned, shard.Failed, shard.Rejected})
		if outcome == shard.Accepted || outcome == shard.Rejected && h.queue != "jobs" {
			w.accounts[h.id].accepted[h.queue] = true
		} else if h.queue == "retried" || h.queue == "unique" {
			retried = append(retried, h)
		}
		w.settle(outcome, h.received)
	}
	w.held = w.held[n:]
	if w.settleDown(); w.random.IntN(2) == 0 {
		return nil
	}
	// Nobody waits for a settlement, so its effects are promised only from here on.
	if err := w.Sync(); err != nil {
		return err
	}
	for _, h := range retried {
		a := w.accounts[h.id]
		a.earliest, a.counts[h.queue] = nowMillis()+crashRetryMillis*9/10, h.deliveries+1
	}
	return nil
}

// checkNothingIsLost takes all that there is, as time passes.
func (w *crashWorkload) checkNothingIsLost() error {
	found := map[string]map[int]bool{}
	for round, busy := 0, true; busy; round++ {
		if busy = false; round == 100 {
			return breachf("messages are stuck on their way")
		}
		for _, name := range crashQueues {
			if _, err := w.takeSome(name, len(w.accounts)*10); err != nil {
				return err
			}
		}
		w.held = slices.DeleteFunc(w.held, func(h holding) bool {
			if found[h.queue] == nil {
				found[h.queue] = map[int]bool{}
			}
			if found[h.queue][h.id] = true; h.queue == "jobs" { // before it times out
				w.settle(shard.Accepted, h.received)
			}
			return h.queue == "jobs"
		})
		w.pause(time.Second)
		for _, name := range append([]string{catalog.DelayedPrefix + delayedExchange}, crashQueues...) {
			status := w.engine(name).Status()
			busy = busy || status.Ready+status.Waiting+status.Letters > 0
		}
	}
	for _, a := range w.accounts {
		has := func(queue string) bool { return found[queue][a.id] || a.accepted[queue] }
		if a.owed() && !has(a.queue) && (a.queue != "jobs" || !has("dead") || !has("audit")) {
			return breachf("LOST: message %d, confirmed for %s and accepted from %v", a.id, a.queue, slices.Sorted(maps.Keys(a.accepted)))
		}
	}
	return nil
}

// crashRulesAt runs a workload on a disk that stops at a step, recovers, works on
// and cuts the power again. finished says that the step was never reached.
func crashRulesAt(t *testing.T, seed uint64, step int, faults ...vfs.MemOption) (finished bool, err error) {
	synctest.Test(t, func(t *testing.T) {
		options := crampedOptions(seed)
		disk := vfs.NewMem(append(faults, vfs.Seed(seed<<20+uint64(step)))...)
		w := &crashWorkload{seed: seed, random: rand.New(rand.NewPCG(seed, 6))}
		if w.client, _ = openClient(t, disk, options); w.client != nil {
			failure := errors.Join(w.run(80), w.stop())
			_, breached := errors.AsType[breach](failure)
			if finished = disk.Steps() <= step; finished || breached {
				err = failure
			}
		}
		for life := 0; life < 2 && err == nil; life++ {
			if life == 0 && step%3 == 0 {
				disk = disk.Kill() // what is unsynced now meets the next power cut
			} else {
				disk = disk.Reboot()
			}
			if w.client, err = openClient(t, disk, options); err != nil {
				return
			}
			w.held = nil
			if err = errors.Join(w.declare(), w.sendAgain()); err == nil && life == 0 {
				err = errors.Join(w.publishSome("brief"), w.run(10))
			} else if err == nil {
				err = w.checkNothingIsLost()
			}
			disk.PowerOff()
			_ = w.stop() // it fails for lack of power
		}
	})
	return finished, err
}

func TestPowerCutAtEveryDiskOperationBreaksNoRule(t *testing.T) {
	sweepPowerCuts(t, crashRulesAt)
}

func TestFailedDiskOperationBreaksNoRule(t *testing.T) {
	sweepFailures(t, 2, 5, crashRulesAt)
}
