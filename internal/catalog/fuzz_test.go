package catalog

import (
	"maps"
	"testing"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

func emptyCatalog() *Catalog {
	return newCatalog(nil, Options{})
}

func recordOf(changes ...change) (record wire.Table) {
	for _, ch := range changes {
		record = ch.appendTo(record)
	}
	return record
}

func sampleChanges() []change {
	text := func(name, value string) wire.Table { return wire.Table{}.Append(name, wire.String(value)) }
	changes := []change{
		{op: opIssue, id: 9},
		documentChange(opPut, VHostSpec{Name: "/"}),
		documentChange(opPut, User{Name: "u"}),
		documentChange(opPut, Permission{User: "u", VHost: "/", Read: ".*"}),
		documentChange(opPut, Policy{VHost: "/", Name: "p", ApplyTo: "all", Definition: text("alternate-exchange", "t")}),
		{op: opAddQueue, name: "s", id: 3, arguments: text(settings.QueueType, "stream")},
		{op: opPutGroup, name: "s", key: "g", id: 4},
		{op: opPause, name: "s", paused: true},
		{op: opAddQueue, name: "q", id: 1, arguments: wire.Table{}.Append("x-message-ttl", wire.Int(5))},
		{op: opAddExchange, name: "t", kind: "topic", autoDelete: true, arguments: text("alternate-exchange", "h")},
		{op: opAddExchange, name: "h", kind: "headers"},
		{op: opAddExchange, name: "c", kind: "x-consistent-hash"},
		{op: opAddExchange, name: "d", kind: settings.DelayedExchange, id: 2, arguments: text(settings.DelayedType, "direct")},
		{op: opBind, name: "t", destination: "q", key: "a.#"},
		{op: opBind, name: "c", destination: "q", key: "2"},
		{op: opBind, name: "h", destination: "t", toExchange: true, arguments: text("x-match", "any")},
		{op: opBind, name: "d", destination: "c", toExchange: true, key: "a"},
		{op: opUnbind, name: "t", destination: "q", key: "a.#"},
		{op: opDropExchange, name: "h"},
		{op: opDropQueue, name: "q"},
	}
	for i := range changes {
		changes[i].vhost, changes[i].durable = "/", true
	}
	return changes
}

// definitions returns a catalog's checkpoint as a set, since its order varies.
func definitions(c *Catalog) map[string]bool {
	set := map[string]bool{}
	for _, ch := range c.describeLocked(nil) {
		set[string(recordOf(ch))] = true
	}
	return set
}

// Whatever replay accepts must route, and must come back from its own checkpoint.
func FuzzReplay(f *testing.F) {
	changes := sampleChanges()
	if err := emptyCatalog().replay(recordOf(changes...), 0); err != nil {
		f.Fatal(err)
	}
	for i := range changes {
		f.Add([]byte(recordOf(changes[:i+1]...)))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		c := emptyCatalog()
		if c.replay(record, 0) != nil {
			return
		}
		var route Route
		for _, v := range c.vhosts.All() {
			for _, x := range v.exchanges.All() {
				route.Find(x, [][]byte{[]byte("a")}, new(wire.Properties))
			}
		}
		again := emptyCatalog()
		if err := again.replay(recordOf(c.describeLocked(nil)...), 0); err != nil {
			t.Fatalf("its checkpoint is refused: %v", err)
		}
		if !maps.Equal(definitions(c), definitions(again)) {
			t.Fatalf("its checkpoint gives %+v, want %+v", again.describeLocked(nil), c.describeLocked(nil))
		}
	})
}
