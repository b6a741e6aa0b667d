package store

import (
	"testing"
	"testing/synctest"

	"github.com/kancilmq/kancil/internal/journal"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wal"
)

// A watchedJournal shows a test each record before it is appended.
type watchedJournal struct {
	journal.Journal
	before func(kind byte)
}

func (j *watchedJournal) Append(head, body []byte) wal.Index {
	if j.before != nil {
		j.before(head[0])
	}
	return j.Journal.Append(head, body)
}

// A checkpoint copies the message's log, and later the body's. If it finds the
// body gone, only the record of the removal keeps recovery from wanting it.
func TestLargeBodyOutlastsTheRecordsThatRemoveItsMessage(t *testing.T) {
	for name, grouped := range map[string]bool{"alone": false, "in a group": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j := &watchedJournal{Journal: localJournal(t, vfs.NewMem())}
				b := openBench(t, j, testOptions())
				l := b.log(0)
				b.addLarge(l, 300_000)
				must(t, b.Sync())
				body, records := l.runs[0].large, 0
				j.before = func(kind byte) {
					if records++; body.log.Len() == 0 {
						t.Errorf("the body was gone before a record of kind %d", kind)
					}
				}
				b.locked(func() {
					if grouped {
						b.owner.group.Begin()
					}
					l.Remove(Ranges{{0, 1}})
					b.owner.group.End()
				})
				if j.before = nil; records == 0 || body.log.Len() > 0 {
					t.Errorf("after %d records the body has %d pieces", records, body.log.Len())
				}
			})
		})
	}
}

// A lateOwner does something just after a checkpoint has copied its log.
type lateOwner struct {
	plainOwner
	afterCopy func()
}

func (o *lateOwner) Unlock() {
	if o.afterCopy != nil {
		o.afterCopy()
		o.afterCopy = nil
	}
	o.plainOwner.Unlock()
}

func TestCheckpointAcrossARemovalLeavesNoMessageWithoutItsBody(t *testing.T) {
	for range 20 { // logs are copied in no fixed order
		synctest.Test(t, func(t *testing.T) {
			disk, owner := vfs.NewMem(), new(lateOwner)
			b := openBench(t, localJournal(t, disk), testOptions())
			l := b.Log(LogID{Owner: 1}, owner, KeepAll)
			b.addLarge(l, 300_000)
			must(t, b.Sync())
			owner.afterCopy = func() { l.Remove(Ranges{{0, 1}}) }
			_, err := b.checkpoint()
			must(t, err)

			b = openBench(t, localJournal(t, disk.Reboot()), testOptions())
			if n := b.log(0).Len(); n != 0 || len(b.logs) != 1 {
				t.Errorf("%d messages and %d logs were recovered", n, len(b.logs))
			}
		})
	}
}

func TestMessageInheritsNoCountFromALostOneThatHadItsNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		b := openBench(t, localJournal(t, disk), testOptions())
		l := b.log(0)
		b.add([]*Log{l}, sized(1)) // not committed when the checkpoint copies the log
		b.add([]*Log{l}, Draft{Body: sized(2).Body})
		b.locked(func() { l.SetCounts([]Count{{Seq: 1, Deliveries: 7}}) })
		_, err := b.checkpoint()
		must(t, err)

		disk = disk.Reboot()
		b = openBench(t, localJournal(t, disk), testOptions())
		b.add([]*Log{b.log(0)}, sized(3))
		must(t, b.Sync())

		b = openBench(t, localJournal(t, disk.Reboot()), testOptions())
		if l = b.log(0); !l.Has(1) || len(l.counts) > 0 {
			t.Errorf("%d messages have the counts %v", l.Len(), l.counts)
		}
	})
}
