package broker

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/flush"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/store"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

var (
	streamNames = []string{"s0", "s1"}
	groupNames  = []string{"g0", "g1", "g2"}
	colours     = []string{"", "red", "blue"}
)

const memberTimeoutMillis = 1500

// A feed is what happened to several consumers, in order.
type feed struct {
	mu    sync.Mutex
	items []feedItem
}

type feedItem struct {
	*member
	message  *received // or nil, if the member was ended
	reason   error
	atMillis int64
}

func (f *feed) add(item feedItem) {
	f.mu.Lock()
	defer f.mu.Unlock()
	item.atMillis = nowMillis()
	f.items = append(f.items, item)
}

func (f *feed) drain() (items []feedItem) {
	f.mu.Lock()
	defer f.mu.Unlock()
	items, f.items = f.items, nil
	return items
}

// A member is a sink that reports to a feed. Only the test touches its fields.
type member struct {
	sub      *Subscription
	feed     *feed
	cursor   *modelCursor
	prefetch int
	timed    bool
	doomed   bool // its group or its stream has been deleted
	held     []heldOffset
}

type heldOffset struct {
	*received
	offset int
	void   bool
}

func (m *member) Room() int { return 700 }

func (m *member) Deliver(from *shard.Consumer, entries []store.Entry, _ *flush.List) {
	for i := range entries {
		m.feed.add(feedItem{member: m, message: receive(from, &entries[i])})
	}
}

func (m *member) Ended(reason error, _ *flush.List) { m.feed.add(feedItem{member: m, reason: reason}) }

func (m *member) load() (n int) {
	for _, h := range m.held {
		if !h.void {
			n++
		}
	}
	return n
}

func (m *member) voidAll() {
	for i := range m.held {
		m.held[i].void = true
	}
}

func (c *client) attach(m *member, queue string, arguments wire.Table) (err error) {
	if m.sub, err = c.Consume(ConsumerSpec{Queue: queue, Arguments: arguments}, shard.ConsumerOptions{Sink: m, Prefetch: m.prefetch}); err == nil {
		m.sub.Resume(&c.due)
	}
	return err
}

// offsetOf returns -1 unless the message has exactly one offset.
func offsetOf(r *received) int {
	offset, count := int64(-1), 0
	for name, v := range r.properties.Headers().All() {
		if string(name) == settings.StreamOffset {
			offset, _ = v.Int()
			count++
		}
	}
	if count != 1 {
		return -1
	}
	return int(offset)
}

// A streamWorkload does random things to streams, and has the model judge the broker.
type streamWorkload struct {
	*client
	random  *rand.Rand
	streams map[string]*modelStream
	members []*member
	letters []modelLetter
	feed    feed
	lastID  int
	history []string

	diskFailed func() bool
	soundAt    int64 // when the disk was last known to work
	doubt      doubt
}

// A doubt is a change under way to a stream or a group, which a crash may undo.
type doubt struct {
	stream *modelStream
	group  string       // empty if the stream itself comes or goes
	before *modelCursor // nil if there was none
}

func newStreamWorkload(seed uint64) *streamWorkload {
	return &streamWorkload{random: rand.New(rand.NewPCG(seed, 7)), streams: map[string]*modelStream{}, diskFailed: func() bool { return false }}
}

func (w *streamWorkload) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *streamWorkload) note(format string, args ...any) {
	w.history = append(w.history, fmt.Sprint(nowMillis()%1e6, " ")+fmt.Sprintf(format, args...))
}

func (w *streamWorkload) explain(err error) error {
	if err == nil {
		return nil
	}
	for _, line := range w.history[max(0, len(w.history)-*historyLines):] {
		err = fmt.Errorf("%w\n\t%s", err, line)
	}
	return err
}

var errDiskFailed = errors.New("the disk has failed")

func (w *streamWorkload) run(operations int) error {
	keepsAll := wire.Table{}.Append(settings.QueueType, wire.String("quorum"))
	if _, err := w.DeclareQueue(catalog.QueueSpec{Name: "dead", Durable: true, Arguments: keepsAll}, false); err != nil {
		return err
	}
	if err := w.observe(); err != nil { // time has passed since the last run
		return err
	}
	for range operations {
		if err := errors.Join(w.step(), w.observe()); err != nil {
			return err
		}
		w.soundAt, w.doubt = nowMillis(), doubt{}
	}
	return nil
}

func (w *streamWorkload) step() error {
	name := pick(w.random, streamNames)
	s := w.streams[name]
	switch n := w.random.IntN(200); {
	case s == nil:
		return w.declare(name)
	case n < 1:
		return w.deleteStream(s)
	case n < 4:
		return w.deleteGroup(s, pick(w.random, groupNames))
	case n < 11:
		return w.seek(s, pick(w.random, groupNames))
	case n < 21:
		return w.join(s, "")
	case n < 39:
		return w.join(s, pick(w.random, groupNames))
	case n < 59:
		return w.leave()
	case n < 109:
		return w.publishSome(s)
	case n < 165:
		w.settleSome()
	default:
		millis := 1 + w.random.IntN(pick(w.random, []int{100, 700, 2500}))
		w.note("pause %d", millis)
		w.pause(time.Duration(millis) * time.Millisecond)
	}
	return nil
}

func (w *streamWorkload) declare(name string) error {
	s := &modelStream{name: name, groups: map[string]*modelCursor{}, unique: w.chance(30), keyMillis: pick(w.random, []int64{0, 4000}),
		maxAge: pick(w.random, []int64{0, 0, 2000, 9000}), maxBytes: pick(w.random, []int64{0, 0, 0, 100, 3000, 12000})}
	w.note("declare %+v", *s)
	w.streams[name], w.doubt = s, doubt{stream: s}
	_, err := w.DeclareQueue(catalog.QueueSpec{Name: name, Durable: true, Arguments: s.arguments()}, false)
	return err
}

func doom(c *modelCursor) {
	for _, m := range c.everyone {
		m.voidAll()
		m.doomed = true
	}
}

func (w *streamWorkload) deleteStream(s *modelStream) error {
	w.note("delete %s", s.name)
	for _, c := range s.cursors() {
		doom(c)
	}
	w.doubt = doubt{stream: s}
	delete(w.streams, s.name)
	_, err := w.DeleteQueue(s.name, false, false)
	return err
}

func (w *streamWorkload) deleteGroup(s *modelStream, name string) error {
	w.note("delete %s/%s", s.name, name)
	c := s.groups[name]
	if w.doubt = (doubt{s, name, c}); c != nil {
		doom(c)
	}
	delete(s.groups, name)
	found, err := w.DeleteGroup(s.name, name)
	if err == nil && found != (c != nil) {
		return fmt.Errorf("found is %v", found)
	}
	return err
}

// position draws a value of x-stream-offset, and says what it comes to.
func (w *streamWorkload) position(s *modelStream) (v wire.Value, offset int) {
	now, seconds := nowMillis(), w.random.Int64N(8)
	switch offset = len(s.entries); w.random.IntN(7) {
	case 0:
		v = wire.String("next")
	case 1:
		v, offset = wire.String("last"), offset-1
	case 2:
		offset = w.random.IntN(offset + 3)
		v = wire.Int(int64(offset))
	case 3:
		v, offset = wire.Timestamp(now/1000+1-seconds), s.since((now/1000+1-seconds)*1000)
	case 4:
		v, offset = wire.String(fmt.Sprint(seconds+1, "s")), s.since(now-(seconds+1)*1000)
	default:
		v, offset = wire.String("first"), 0
	}
	return v, min(max(offset, s.first), len(s.entries))
}

func newModelCursor(s *modelStream, name string, from int, rules cursorRules) *modelCursor {
	c := &modelCursor{stream: s, name: name, cursorRules: rules, gap: &s.gap}
	if c.place(from); name == "" {
		s.readers = append(s.readers, c)
	} else {
		s.groups[name], c.gap = c, new(bounds)
	}
	return c
}

func (w *streamWorkload) seek(s *modelStream, name string) error {
	v, offset := w.position(s)
	w.note("seek %s/%s to %d by %q", s.name, name, offset, v.Data)
	c := s.groups[name]
	if w.doubt = (doubt{stream: s, group: name}); c == nil {
		newModelCursor(s, name, offset, cursorRules{limit: settings.None})
	} else {
		w.doubt.before, c.vague = new(*c), true
		c.place(offset)
		for _, m := range c.everyone {
			m.voidAll()
		}
	}
	to, _ := settings.PositionOf(v)
	created, err := w.SeekGroup(s.name, name, to)
	if err == nil && created != (c == nil) {
		return fmt.Errorf("created is %v", created)
	}
	return err
}

func (w *streamWorkload) join(s *modelStream, name string) error {
	v, offset := w.position(s)
	c := s.groups[name]
	if c == nil {
		rules := cursorRules{limit: settings.None, single: name != "" && w.chance(30)}
		if w.chance(30) {
			rules.colour, rules.unfiltered = pick(w.random, colours[1:]), w.chance(50)
		}
		if c = newModelCursor(s, name, offset, rules); name != "" {
			w.doubt = doubt{stream: s, group: name}
		}
	}
	before := c.cursorRules
	if name != "" {
		c.retries, c.letters, c.limit = w.chance(40), w.chance(60), pick(w.random, []int64{settings.None, settings.None, 0, 1, 2})
	}
	// The model could not tell whether a timeout or retention came first.
	m := &member{feed: &w.feed, cursor: c, prefetch: 1 + w.random.IntN(1<<w.random.IntN(6)), timed: s.maxAge+s.maxBytes == 0 && w.chance(30)}
	c.members, c.everyone, w.members = append(c.members, m), append(c.everyone, m), append(w.members, m)
	w.note("%p joins %v at %d by %q, prefetch %d, timed %v", m, c, offset, v.Data, m.prefetch, m.timed)
	a := c.arguments()
	if c.cursorRules == (cursorRules{limit: settings.None}) && len(c.members) > 1 { // it gives no rules, so takes the group's
		c.cursorRules = before
	}
	if m.timed {
		a.number("x-consumer-timeout", memberTimeoutMillis)
	}
	return w.attach(m, s.name, a.Append(settings.StreamOffset, v))
}

func (m *member) detach() {
	c, s := m.cursor, m.cursor.stream
	if c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m }); c.name == "" {
		s.readers = slices.DeleteFunc(s.readers, func(other *modelCursor) bool { return other == c })
	}
}

func (m *member) attached() bool { return slices.Contains(m.cursor.members, m) }

// leave cancels a member, which then may go on holding its messages.
func (w *streamWorkload) leave() error {
	if len(w.members) == 0 {
		return nil
	}
	m := pick(w.random, w.members)
	w.note("%p leaves", m)
	m.detach()
	err := w.Cancel(m.sub)
	if m.timed || w.chance(50) {
		w.settleHeld(m, 100, pick(w.random, []shard.Outcome{shard.Failed, shard.Released}))
	}
	return err
}

func (w *streamWorkload) publishSome(s *modelStream) error {
	count := 1 + w.random.IntN(1<<w.random.IntN(5))
	w.note("publish %d to %s at %d", count, s.name, len(s.entries))
	for range count {
		w.lastID++
		e := modelEntry{id: w.lastID, at: nowMillis(), colour: pick(w.random, colours)}
		var a arguments
		if e.colour != "" {
			a.text("x-stream-filter-value", e.colour)
		}
		if w.chance(50) {
			e.key = fmt.Sprint(w.random.IntN(20))
			a.text("key", e.key)
		}
		p := properties{persistent: w.chance(70), headers: a.Append(settings.StreamOffset, wire.Int(7))}
		if w.chance(10) {
			p.expiration = "1" // which a stream ignores
		}
		const storedHeaderBytes = 16
		stored := p.parse(w.t)
		e.bytes = int64(storedHeaderBytes + len(s.name) + len(stored.Raw()) + len(bodyOf(e.id)))
		if w.chance(90) {
			p.headers = a.Table // the others were read from a stream before
		}
		s.add(e)
		if _, err := w.publish("", s.name, e.id, p); err != nil {
			return err
		}
	}
	if slices.Contains(w.confirmed(count), false) {
		return errNacked
	}
	s.safe = len(s.entries)
	return nil
}

func (w *streamWorkload) settleSome() {
	if holders := slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return len(m.held) == 0 }); len(holders) > 0 {
		outcome := pick(w.random, []shard.Outcome{shard.Accepted, shard.Accepted, shard.Accepted, shard.Rejected, shard.Returned, shard.Failed, shard.Released})
		w.settleHeld(pick(w.random, holders), pick(w.random, []int{30, 70, 100}), outcome)
	}
}

func (w *streamWorkload) settleHeld(m *member, percent int, outcome shard.Outcome) {
	var chosen []*received
	var offsets []int
	w.random.Shuffle(len(m.held), func(i, j int) { m.held[i], m.held[j] = m.held[j], m.held[i] })
	m.held = slices.DeleteFunc(m.held, func(h heldOffset) bool {
		if !w.chance(percent) {
			return false
		}
		w.applyOutcome(m, h, outcome, nowMillis())
		chosen, offsets = append(chosen, h.received), append(offsets, h.offset)
		return true
	})
	w.note("%p settles %v as %d", m, offsets, outcome)
	w.settle(outcome, chosen...)
}

func (w *streamWorkload) applyOutcome(m *member, h heldOffset, outcome shard.Outcome, now int64) {
	if c := m.cursor; !h.void {
		if reason := c.settle(h.offset, outcome, now); reason != "" {
			w.letters = append(w.letters, modelLetter{c.stream.entries[h.offset].id, reason, c, h.offset})
		}
	}
}

// observe lets the broker come to rest, and judges all that it has done.
func (w *streamWorkload) observe() (err error) {
	w.settleDown()
	for _, item := range w.feed.drain() {
		if item.message != nil {
			err = errors.Join(err, w.delivered(item.member, item.message))
		} else {
			err = errors.Join(err, w.ended(item))
		}
	}
	if w.diskFailed() {
		return errDiskFailed
	}
	for _, m := range w.members {
		if m.doomed && m.attached() {
			return fmt.Errorf("a member outlived %v", m.cursor)
		}
	}
	w.members = slices.DeleteFunc(w.members, func(m *member) bool { return !m.attached() && len(m.held) == 0 })
	for _, s := range w.streams {
		err = errors.Join(err, w.compare(s))
	}
	if err == nil {
		err = w.collectLetters(false)
	}
	if err == nil && len(w.letters) > 0 {
		err = fmt.Errorf("dead letters %v have not come", w.letters)
	}
	return err
}

// check returns the offset of a delivery, which must name the right message.
func (w *streamWorkload) check(s *modelStream, r *received) (offset int, err error) {
	offset = offsetOf(r)
	s.safe = max(s.safe, offset+1)
	id, err := w.identify(r)
	if err == nil && (offset < 0 || offset >= len(s.entries) || s.entries[offset].id != id) {
		err = fmt.Errorf("%s has message %d at offset %d", s.name, id, offset)
	}
	return offset, err
}

func (w *streamWorkload) delivered(m *member, r *received) error {
	offset, err := w.check(m.cursor.stream, r)
	if err == nil {
		err = m.cursor.deliver(m, offset, r)
	}
	if m.held = append(m.held, heldOffset{r, offset, err != nil}); err != nil {
		return fmt.Errorf("offset %d for %p of %v: %w", offset, m, m.cursor, err)
	}
	return nil
}

func (w *streamWorkload) ended(item feedItem) error {
	m := item.member
	m.detach()
	if m.doomed && errors.Is(item.reason, shard.ErrDeleted) {
		return nil
	}
	oldest := slices.IndexFunc(m.held, func(h heldOffset) bool { return !h.void && h.atMillis+memberTimeoutMillis <= item.atMillis })
	if !m.timed || oldest < 0 || !errors.Is(item.reason, shard.ErrTimedOut) {
		return fmt.Errorf("%p of %v was ended: %w", m, m.cursor, item.reason)
	}
	w.note("%p has timed out", m)
	for _, h := range m.held {
		w.applyOutcome(m, h, shard.Failed, item.atMillis)
	}
	m.voidAll()
	return nil
}

func (w *streamWorkload) compare(s *modelStream) error {
	q, now := w.engine(s.name), nowMillis()
	if q == nil {
		return fmt.Errorf("LOST: %s", s.name)
	}
	view := QueueView{q}
	first, next := view.Offsets()
	if int(next) != len(s.entries) {
		return fmt.Errorf("%s ends at %d, want %d", s.name, next, len(s.entries))
	}
	err := s.trim(int(first), now)
	if gap := int(view.Events()[Gap]); !s.gap.has(gap) {
		err = errors.Join(err, fmt.Errorf("the readers of %s count a gap of %d, want %v", s.name, gap, s.gap))
	}
	for _, c := range s.cursors() {
		err = errors.Join(err, c.checkAtRest(now))
	}
	var names []string
	for _, g := range view.Groups() {
		if names = append(names, g.Name); s.groups[g.Name] != nil {
			err = errors.Join(err, s.groups[g.Name].checkFigures(g, now))
		}
	}
	if !slices.Equal(names, slices.Sorted(maps.Keys(s.groups))) {
		err = errors.Join(err, fmt.Errorf("%s has the groups %v", s.name, names))
	}
	return err
}

// collectLetters crosses off the dead letters that have come.
func (w *streamWorkload) collectLetters(mayRepeat bool) error {
	for {
		r, err := w.get("dead", true)
		if r == nil {
			return err
		}
		id, err := w.identify(r)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(w.letters, func(l modelLetter) bool {
			return l.id == id && offsetOf(r) == l.offset && slices.Equal(deathsOf(r), []death{{l.cursor.stream.name, l.reason, 1}})
		})
		if i >= 0 {
			w.letters = slices.Delete(w.letters, i, i+1)
		} else if !mayRepeat {
			return fmt.Errorf("message %d died as %v; want %v", id, deathsOf(r), w.letters)
		}
	}
}

// forgetMembers follows a restart.
func (w *streamWorkload) forgetMembers() {
	w.members, w.feed.items = nil, nil
	for _, s := range w.streams {
		s.readers, s.gap = nil, bounds{}
		for _, c := range s.groups {
			c.members, c.everyone, c.reached, *c.gap = nil, nil, -1, bounds{}
			for _, o := range c.owed {
				o.holder = nil
			}
		}
	}
}

func TestStreamsMatchAPlainModelUnderAnyTuning(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			w, disk := newStreamWorkload(seed), vfs.NewMem(vfs.Seed(seed))
			for life := range uint64(3) {
				w.client = mustOpenClient(t, disk, crampedOptions(seed+life))
				w.forgetMembers()
				err := w.run(250)
				if err == nil && life == 2 {
					err = w.checkDiskIsGivenBack()
				}
				w.must(w.explain(errors.Join(err, w.stop())))
				disk = disk.Reboot()
				w.note("restart")
				time.Sleep(time.Duration(w.random.IntN(3000)) * time.Millisecond)
			}
		})
	})
}

func (w *streamWorkload) checkDiskIsGivenBack() error {
	for _, s := range w.streams {
		if err := errors.Join(w.deleteStream(s), w.observe()); err != nil {
			return err
		}
	}
	w.pause(10 * time.Second)
	const bound = 48 << 10 // a workload writes several times this
	if used := w.disk.Usage(); used > bound {
		return fmt.Errorf("deleted streams leave %d bytes of disk in use", used)
	}
	return nil
}
