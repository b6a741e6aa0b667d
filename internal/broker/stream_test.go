package broker

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

func streamWith(args table) wire.Table {
	all := wire.Table{}.Append(settings.QueueType, word("stream"))
	for name, v := range args {
		all = all.Append(name, v)
	}
	return all
}

func inGroup(name, from string) wire.Table {
	return wire.Table{}.Append("x-stream-group", word(name)).Append(settings.StreamOffset, word(from))
}

func (c *client) mustConsume(queue string, prefetch int, arguments wire.Table) *inbox {
	c.t.Helper()
	in, err := c.consume(queue, shard.ConsumerOptions{Prefetch: prefetch}, arguments)
	c.must(err)
	c.settleDown()
	return in
}

// publishRun publishes one batch of the messages from an id on that have small bodies.
func (c *client) publishRun(queue string, from, count int) {
	c.t.Helper()
	for id := from; count > 0; id++ {
		if len(bodyOf(id)) < 20 {
			c.mustPublish("", queue, id, nil)
			count--
		}
	}
	c.settleDown()
}

func TestRetentionReachesIntoABatchThatDoesNotStayInTheCache(t *testing.T) {
	inScene(t, func(s *scene) {
		s.mustDeclare("s", streamWith(table{"x-max-length-bytes": number(200)}))
		s.publishRun("s", 0, 20)
		s.pause(time.Second)
		in := s.mustConsume("s", 100, wire.Table{}.Append(settings.StreamOffset, word("first")))
		if got := len(in.drain()); got != 3 { // of 49 to 64 bytes each
			t.Errorf("%d messages are left, want 3", got)
		}
	})
}

func TestGapIsNotCountedAgainAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := crampedOptions(1)
		options.Store.CheckpointBytes = 1 << 20
		c := mustOpenClient(t, vfs.NewMem(), options)
		c.pause(2 * time.Second) // past the first checkpoint
		c.mustDeclare("s", streamWith(table{"x-max-age": word("1s")}))
		_, err := c.SeekGroup("s", "g", settings.Position{})
		c.must(err)
		c.publishRun("s", 0, 5)
		for _, want := range []uint64{5, 0} {
			c.pause(2 * time.Second)
			if gap := (QueueView{c.engine("s")}).Groups()[0].View.Events()[Gap]; gap != want {
				t.Errorf("the gap is %d, want %d", gap, want)
			}
			c.must(c.stop())
			c = mustOpenClient(t, c.disk.Reboot(), options)
		}
		c.must(c.stop())
	})
}

func TestSeekByTimeSurvivesAClockThatWasSetBackOverARestart(t *testing.T) {
	disk := vfs.NewMem()
	for life, wait := range []time.Duration{time.Hour, 0} { // each bubble starts at the same time
		synctest.Test(t, func(t *testing.T) {
			between := nowMillis() + time.Minute.Milliseconds()
			time.Sleep(wait)
			c := mustOpenClient(t, disk, crampedOptions(1))
			c.mustDeclare("s", streamWith(nil))
			for i := range 1 + 2*life {
				c.publishRun("s", 100*i, 1)
			}
			if offset, err := c.engine("s").Locate(settings.Position{Kind: settings.AtTime, Value: between}, &c.due); offset != 0 || err != nil {
				t.Errorf("the first message after the time is at %d, want 0; error %v", offset, err)
			}
			c.must(c.stop())
			disk = disk.Reboot()
		})
	}
}

func TestDeletingAStreamDeadLettersWhatAGroupHasJustRejected(t *testing.T) {
	inScene(t, func(s *scene) {
		s.mustDeclare("dead", nil)
		s.mustDeclare("s", streamWith(nil))
		s.publishRun("s", 0, 3)
		in := s.mustConsume("s", 3, slices.Concat(inGroup("g", "first"), toQueue("dead")))
		s.pause(5 * time.Second)
		s.settle(shard.Rejected, in.drain()...)
		_, err := s.DeleteQueue("s", false, false)
		s.must(err)
		if ids := s.takeAll("dead"); len(ids) != 3 {
			t.Errorf("the dead letters are %v, want 3", ids)
		}
	})
}
