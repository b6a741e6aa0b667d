package catalog

import (
	"errors"
	"log/slog"
	"math"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A request is a record whose changes are wished for, and have yet to be decided.
// It has one change, or else opImport and then the definitions.
const (
	opImport = "import"
	opSync   = "sync"
)

// An Answer is what a decider has made of a request.
type Answer struct {
	Index wal.Index // the outcome holds once this record is committed
	// Done says that a queue or a document was created, or that a document was found.
	Done bool `json:",omitempty"`
	// Unless Code is 0 the request was refused, perhaps for one Entry of an import.
	Code   wire.ReplyCode `json:",omitempty"`
	Detail string         `json:",omitempty"`
	Entry  string         `json:",omitempty"`
}

// Err returns the refusal, or nil.
func (a Answer) Err() error {
	switch {
	case a.Entry != "":
		return &EntryError{a.Entry, a.Detail}
	case a.Code != 0:
		return wire.Errorf(a.Code, "%s", a.Detail)
	}
	return nil
}

// ask has a mirror's changes made.
func (c *Catalog) ask(changes ...change) (done bool, err error) {
	var request wire.Table
	for _, ch := range changes {
		request = ch.appendTo(request)
	}
	answer, err := c.leader.Ask(request)
	if err != nil {
		return false, err
	}
	for known := c.committed.Load(); known < uint64(answer.Index) && !c.committed.CompareAndSwap(known, uint64(answer.Index)); {
		known = c.committed.Load()
	}
	return answer.Done, answer.Err()
}

func (c *Catalog) tell(changes ...change) error {
	_, err := c.ask(changes...)
	return err
}

func (d *Definitions) request(run Run) ([]change, error) {
	changes := []change{{op: opImport}}
	for _, document := range d.Documents {
		if err := document.check(); err != nil { // which JSON might otherwise mend
			return nil, Blame(document.String(), err)
		}
		changes = append(changes, documentChange(opPut, document))
	}
	for _, in := range d.Exchanges {
		changes = append(changes, in.Spec.addition(in.VHost, 0, 0))
	}
	for _, in := range d.Queues {
		in.Spec.home = uint64(run)
		changes = append(changes, in.Spec.addition(in.VHost, 0))
	}
	for _, in := range d.Bindings {
		changes = append(changes, in.Spec.describe(opBind, in.VHost))
	}
	return changes, nil
}

func (ch *change) exchangeSpec() ExchangeSpec {
	return ExchangeSpec{ch.name, ch.kind, ch.durable, ch.autoDelete, ch.internal, ch.arguments}
}

func (ch *change) queueSpec() QueueSpec {
	return QueueSpec{ch.name, ch.durable, ch.autoDelete, ch.owner, ch.arguments, ch.home}
}

func (ch *change) bindingSpec() BindingSpec {
	return BindingSpec{ch.name, ch.destination, ch.toExchange, ch.key, ch.arguments}
}

// A Decider makes a cluster's changes for as long as its journal lasts.
type Decider struct{ catalog *Catalog }

// NewDecider starts from a mirror, and from then on owns the journal.
func NewDecider(mirror *Catalog, j journal.Journal, term wal.Term) (*Decider, error) {
	options := mirror.options
	options.Logger, options.CheckpointBytes = slog.New(slog.DiscardHandler), math.MaxInt // those are the mirror's to do
	c := newCatalog(j, options)
	c.replicated = true
	mirror.mu.Lock()
	changes, from := mirror.describeLocked(nil), mirror.appended
	mirror.mu.Unlock()
	for _, ch := range changes {
		if err := c.applyLocked(ch); err != nil {
			return nil, err
		}
	}
	// A recovery may have lost definitions whose ids are still in the shards.
	c.issueLocked(QueueID(term) << 24)
	return &Decider{c}, c.start(from)
}

// Done is closed once the journal has dropped its tail.
func (d *Decider) Done() <-chan struct{} { return d.catalog.failed }

// Close closes the journal, and fails the requests that are under way.
func (d *Decider) Close() {
	_ = d.catalog.journal.Close() // a writer's cannot fail
	d.catalog.fail(ErrUndecided)
}

// ErrUndecided means that a request may or may not take effect, and should be made again.
var ErrUndecided = errors.New("the node has ceased to decide on definitions")

// answer waits until all that an outcome may rest on is committed.
func (d *Decider) answer(done bool, refusal error) (Answer, error) {
	c := d.catalog
	c.mu.Lock()
	a := Answer{Index: c.appended, Done: done}
	c.mu.Unlock()
	if c.await(a.Index) != nil {
		return a, ErrUndecided
	}
	if entry, ok := errors.AsType[*EntryError](refusal); ok {
		a.Code, a.Entry, a.Detail = wire.PreconditionFailed, entry.Entry, entry.Reason
	} else if reply, ok := errors.AsType[*wire.Error](refusal); ok {
		a.Code, a.Detail = reply.Code, reply.Detail
	} else if refusal != nil {
		a.Code, a.Detail = wire.PreconditionFailed, refusal.Error()
	}
	return a, nil
}

// Amend changes the roster. An error of amend is a refusal.
func (d *Decider) Amend(amend func(*Roster) error) (Answer, error) {
	c := d.catalog
	return d.answer(false, c.update(func() (wal.Index, error) { return 0, c.amendLocked(amend) }))
}

// Decide answers a mirror's request.
func (d *Decider) Decide(request []byte) (Answer, error) {
	var changes []change
	err := eachChange(request, func(ch change) error {
		changes = append(changes, ch)
		return nil
	})
	if err != nil || len(changes) == 0 {
		return d.answer(false, invalid("a request from another node is malformed: %v", err))
	}
	if changes[0].op == opImport {
		return d.answer(false, d.decideImport(changes[1:]))
	}
	return d.answer(d.decide(changes[0]))
}

func (d *Decider) decideImport(changes []change) error {
	var all Definitions
	for _, ch := range changes {
		switch ch.op {
		case opAddExchange:
			all.Exchanges = append(all.Exchanges, In[ExchangeSpec]{ch.vhost, ch.exchangeSpec()})
		case opAddQueue:
			all.Queues = append(all.Queues, In[QueueSpec]{ch.vhost, ch.queueSpec()})
		case opBind:
			all.Bindings = append(all.Bindings, In[BindingSpec]{ch.vhost, ch.bindingSpec()})
		default:
			document, err := ch.decodeDocument()
			if err != nil {
				return err
			}
			all.Documents = append(all.Documents, document)
		}
	}
	return d.catalog.Import(all)
}

func (d *Decider) decide(ch change) (done bool, err error) {
	c := d.catalog
	switch ch.op {
	case opSync:
		return false, nil
	case opPut, opRemove:
		document, err := ch.decodeDocument()
		if err != nil {
			return false, err
		} else if ch.op == opPut {
			return c.Put(document)
		}
		return c.Remove(document)
	}
	v := c.VHost(ch.vhost)
	if v == nil && (ch.op == opDropQueue || ch.op == opDropGroup) {
		return false, nil
	} else if v == nil {
		return false, noVHost(ch.vhost)
	}
	switch ch.op {
	case opAddExchange:
		return false, v.DeclareExchange(ch.exchangeSpec())
	case opDropExchange:
		return false, v.DeleteExchange(ch.name, ch.ifUnused)
	case opAddQueue:
		_, created, err := v.addQueue(ch.queueSpec())
		return created, err
	case opBind:
		return false, v.Bind(ch.bindingSpec(), ch.owner)
	case opUnbind:
		return false, v.Unbind(ch.bindingSpec(), ch.owner)
	}
	q := v.queue(ch.name)
	if q != nil && ch.op == opDropGroup {
		q = q.FindGroup(ch.key)
	}
	switch gone := q == nil || q.id != ch.id; {
	case gone && (ch.op == opDropQueue || ch.op == opDropGroup):
		return false, nil
	case gone:
		return false, v.queueResource(ch.name).notFound()
	case ch.op == opPause:
		return false, q.SetPaused(ch.paused)
	case ch.op == opPutGroup:
		if ch.restates {
			ch.arguments = append(wire.Table{}, ch.arguments...)
		}
		_, err := q.JoinGroup(ch.key, ch.arguments)
		return false, err
	case ch.op == opDropQueue || ch.op == opDropGroup:
		return false, q.Drop()
	}
	return false, invalid("unknown request %q", ch.op)
}
