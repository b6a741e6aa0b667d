package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/kancilmq/kancil/internal/wal"
	"github.com/kancilmq/kancil/internal/wire"
)

// A Document is a definition that operators put and remove whole: a User,
// VHostSpec, Permission, TopicPermission, Limit, Policy or Parameter. It is a
// value, and what it points to never changes. It is stored as JSON.
type Document interface {
	// String names it, and holds no secret.
	fmt.Stringer

	identity() identity
	check() error
	// applyLocked follows its being put or removed.
	applyLocked(c *Catalog, present bool) error
}

// An identity tells documents apart, and says what a document cannot outlive.
type identity struct {
	kind  string
	vhost string
	user  string
	name  string
	part  string
}

func (a identity) compare(b identity) int {
	return cmp.Or(cmp.Compare(a.vhost, b.vhost), cmp.Compare(a.user, b.user), cmp.Compare(a.part, b.part), cmp.Compare(a.name, b.name))
}

type documentKind struct {
	name   string
	decode func(data []byte) (Document, error)
}

func kindOf[D Document]() documentKind {
	return documentKind{(*new(D)).identity().kind, func(data []byte) (Document, error) {
		var d D
		err := json.Unmarshal(data, &d)
		return d, err
	}}
}

// documentKinds come after those that they depend on.
var documentKinds = []documentKind{
	kindOf[User](), kindOf[VHostSpec](), kindOf[Permission](), kindOf[TopicPermission](),
	kindOf[Limit](), kindOf[Policy](), kindOf[Parameter](),
}

const documentBytesMax = 1 << 20

// documents is changed under Catalog.mu and its own lock, and read under either.
type documents struct {
	mu     sync.RWMutex
	byKind map[string]map[identity]Document
}

func (s *documents) get(id identity) Document {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byKind[id.kind][id]
}

func (s *documents) set(d Document, present bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id := d.identity(); present {
		s.byKind[id.kind][id] = d
	} else {
		delete(s.byKind[id.kind], id)
	}
}

// Get returns the document with the same identifying fields as like.
func Get[D Document](c *Catalog, like D) (d D, found bool) {
	d, found = c.documents.get(like.identity()).(D)
	return d, found
}

// All returns the documents of a kind, ordered by vhost, user and name.
func All[D Document](c *Catalog) []D {
	c.documents.mu.RLock()
	defer c.documents.mu.RUnlock()
	ofKind := c.documents.byKind[(*new(D)).identity().kind]
	all := make([]D, 0, len(ofKind))
	for _, id := range slices.SortedFunc(maps.Keys(ofKind), identity.compare) {
		all = append(all, ofKind[id].(D))
	}
	return all
}

func invalid(format string, args ...any) error {
	return wire.Errorf(wire.PreconditionFailed, format, args...)
}

func checkName(what, name string) error {
	if name == "" || len(name) > wire.ShortStringMax || !utf8.ValidString(name) {
		return invalid("the name of a %s must be 1 to 255 bytes of UTF-8", what)
	}
	return nil
}

func documentChange(op string, d Document) change {
	data, _ := json.Marshal(d) // check has refused what cannot be encoded
	return change{op: op, kind: d.identity().kind, document: string(data)}
}

// Put adds or replaces a document. It fails with NotFound if the vhost or the
// user that it is for does not exist, and with PreconditionFailed if it is wrong.
func (c *Catalog) Put(d Document) (created bool, err error) {
	if c.leader != nil {
		if err := d.check(); err != nil { // which JSON might otherwise mend
			return false, err
		}
		return c.ask(documentChange(opPut, d))
	}
	err = c.update(func() (wal.Index, error) {
		created = c.documents.get(d.identity()) == nil
		return c.appended, c.putLocked(d)
	})
	return created, err
}

func (c *Catalog) putLocked(d Document) error {
	if err := cmp.Or(d.check(), c.checkOwnersLocked(d.identity())); err != nil {
		return err
	}
	if p, is := d.(Policy); is {
		if err := p.checkSpeedLocked(c.VHost(p.VHost)); err != nil {
			return err
		}
	}
	ch, old := documentChange(opPut, d), c.documents.get(d.identity())
	_, isVHost := d.(VHostSpec)
	switch limit := c.options.VHostsMax; {
	case len(ch.document) > documentBytesMax:
		return invalid("%s is larger than the limit of %d bytes", d, documentBytesMax)
	case old != nil && documentChange(opPut, old).document == ch.document:
		return nil
	case old == nil && isVHost && limit > 0 && c.vhosts.Size() >= limit:
		return invalid("cannot create %s: vhost limit of %d is reached", d, limit)
	}
	return c.makeLocked(ch, true)
}

func (c *Catalog) checkOwnersLocked(id identity) error {
	if id.vhost != "" && c.VHost(id.vhost) == nil {
		return noVHost(id.vhost)
	}
	if id.user != "" && c.documents.get(User{Name: id.user}.identity()) == nil {
		return wire.Errorf(wire.NotFound, "no user '%s'", id.user)
	}
	return nil
}

// Remove deletes the document with the same identifying fields as like, and all
// that belongs to it.
func (c *Catalog) Remove(like Document) (found bool, err error) {
	if c.leader != nil {
		d := c.documents.get(like.identity())
		if d == nil {
			return false, c.tell(change{op: opSync})
		}
		return true, c.tell(documentChange(opRemove, d))
	}
	err = c.update(func() (wal.Index, error) {
		d := c.documents.get(like.identity())
		if found = d != nil; !found {
			return c.appended, nil
		}
		if v, isVHost := d.(VHostSpec); isVHost && v.Protected {
			return 0, invalid("refusing to delete %s because it is protected from deletion", v)
		}
		return 0, c.makeLocked(documentChange(opRemove, d), true)
	})
	return found, err
}

func (ch *change) decodeDocument() (Document, error) {
	i := slices.IndexFunc(documentKinds, func(k documentKind) bool { return k.name == ch.kind })
	if i < 0 {
		return nil, fmt.Errorf("unknown kind of definition %q", ch.kind)
	}
	return documentKinds[i].decode([]byte(ch.document))
}

func (c *Catalog) applyDocumentLocked(ch change) error {
	d, err := ch.decodeDocument()
	if err != nil {
		return err
	}
	if err := cmp.Or(d.check(), c.checkOwnersLocked(d.identity())); err != nil {
		return err
	}
	return c.setDocumentLocked(d, ch.op == opPut)
}

func (c *Catalog) setDocumentLocked(d Document, present bool) error {
	if err := d.applyLocked(c, present); err != nil {
		return err
	}
	c.documents.set(d, present)
	return nil
}

// removeDependentsLocked removes the documents that belong to a user or a vhost.
func (c *Catalog) removeDependentsLocked(belongs func(identity) bool) {
	for _, ofKind := range c.documents.byKind {
		for id, d := range ofKind {
			if belongs(id) {
				_ = c.setDocumentLocked(d, false) // only putting can fail
			}
		}
	}
}
