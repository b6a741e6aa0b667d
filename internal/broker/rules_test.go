package broker

import (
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

// A scene is a client whose broker caches nothing, so that all that it looks at
// must come from the disk. Work that goes in circles hangs the test.
type scene struct{ *client }

func inScene(t *testing.T, play func(s *scene)) {
	synctest.Test(t, func(t *testing.T) {
		options := crampedOptions(0)
		options.Store.CacheBytes, options.Store.RunsMax = 1, 1000
		s := &scene{mustOpenClient(t, vfs.NewMem(), options)}
		defer func() { s.must(s.stop()) }()
		s.must(s.declareHoldingExchanges(1, 1))
		play(s)
	})
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

type table map[string]wire.Value

var (
	yes    = wire.Bool(true)
	number = wire.Int
	word   = wire.String
)

func (s *scene) declare(name string, args table) {
	s.t.Helper()
	spec := catalog.QueueSpec{Name: name, Durable: true}
	for name, v := range args {
		spec.Arguments = spec.Arguments.Append(name, v)
	}
	_, err := s.DeclareQueue(spec, false)
	s.must(err)
}

func keyed(id int, key string) content {
	return content{id: id, persistent: true, key: key, expiration: settings.None}
}

// send publishes one batch, and returns its confirms.
func (s *scene) send(queue string, batch ...content) []bool {
	s.t.Helper()
	for _, c := range batch {
		_, err := s.publish("", queue, c.id, c.properties(0))
		s.must(err)
	}
	return s.confirmed(len(batch))
}

// take gets a message, and leaves it on the disk alone.
func (s *scene) take(queue string) *received {
	s.t.Helper()
	r, err := s.get(queue, false)
	if s.must(err); r == nil {
		s.t.Fatalf("%s is empty", queue)
	}
	s.pause(10 * time.Millisecond)
	return r
}

func (s *scene) wantStatus(queue string, want shard.Status) {
	s.t.Helper()
	s.pause(10 * time.Millisecond)
	if got := s.engine(queue).Status(); got != want {
		s.t.Errorf("%s is %+v, want %+v", queue, got, want)
	}
}

func (s *scene) restart() {
	s.must(s.stop())
	s.client = mustOpenClient(s.t, s.disk.Reboot(), s.options)
}

// idsSized returns messages whose bodies are within a range of sizes.
func idsSized(count, least, most int) (batch []content) {
	for id := 0; len(batch) < count; id++ {
		if size := len(bodyOf(id)); size >= least && size <= most {
			batch = append(batch, keyed(id, strconv.Itoa(id)))
		}
	}
	return batch
}

func TestPrioritiesExpireWhenTheirHeadsDoNotFitTheCache(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-max-priority": number(9), "x-message-ttl": number(5000)})
		batch := idsSized(10, 0, largeBytes)
		for i := range batch {
			batch[i].priority = int64(i)
		}
		s.send("q", batch...)
		s.restart()
		s.wantStatus("q", shard.Status{Ready: 10})
		s.pause(5 * time.Second)
		s.wantStatus("q", shard.Status{})
	})
}

func TestLettersThatDoNotFitTheCacheAreCarried(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-max-length": number(0), "x-dead-letter-exchange": word(""),
			"x-dead-letter-routing-key": word("dead"), "x-dead-letter-strategy": word("at-least-once")})
		s.send("q", idsSized(20, 0, largeBytes)...)
		s.wantStatus("q", shard.Status{Letters: 20})
		s.declare("dead", nil)
		s.pause(2 * time.Second)
		s.wantStatus("dead", shard.Status{Ready: 20})
	})
}

func TestLetterThatAFullQueueDeadLettersIsNotTriedAgain(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("full", table{"x-max-length": number(0), "x-overflow": word("reject-publish-dlx"),
			"x-dead-letter-exchange": word(""), "x-dead-letter-routing-key": word("dead")})
		s.declare("dead", nil)
		s.must(s.Bind(catalog.BindingSpec{Source: delayedExchange, Destination: "full", Key: "full"}))
		_, err := s.publish(delayedExchange, "full", 1, keyed(1, "").properties(100))
		s.must(err)
		s.pause(time.Minute)
		s.wantStatus("dead", shard.Status{Ready: 1})
		s.wantStatus(catalog.DelayedPrefix+delayedExchange, shard.Status{})
	})
}

func TestByteLimitIsExactForAPartlyConsumedBatchOnDisk(t *testing.T) {
	big, small, middling := idsSized(1, 300, 400), idsSized(2, 0, 10), idsSized(1, 340, 380)
	for _, c := range []struct {
		name, overflow string
		batch          []content // whose first is consumed
		acked          bool
		ready          int
	}{
		{"it fits", "reject-publish", slices.Concat(big, small), true, 3},
		{"it does not fit", "reject-publish", slices.Concat(small, big), false, 2},
		{"nothing need be dropped", "drop-head", slices.Concat(big, small), true, 3},
		{"all must be dropped", "drop-head", slices.Concat(small, big), true, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.declare("q", table{"x-max-length-bytes": number(500), "x-overflow": word(c.overflow)})
				s.send("q", c.batch...)
				s.settle(shard.Accepted, s.take("q"))
				s.restart()
				if acked := s.send("q", middling...)[0]; acked != c.acked {
					s.t.Errorf("acked is %v", acked)
				}
				s.wantStatus("q", shard.Status{Ready: c.ready})
			})
		})
	}
}

func TestPurgeRemovesAMessageThatWasJustRequeued(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-delivery-limit": number(5)})
		s.send("q", keyed(1, ""))
		s.settle(shard.Returned, s.take("q"))
		if purged, err := s.PurgeQueue("q"); purged != 1 || err != nil {
			s.t.Errorf("purged %d, %v", purged, err)
		}
		s.wantStatus("q", shard.Status{})
	})
}

func TestMessageThatWasJustRequeuedTakesItsRoomBack(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-delivery-limit": number(5), "x-max-length": number(1), "x-overflow": word("reject-publish")})
		s.send("q", keyed(1, ""))
		s.settle(shard.Returned, s.take("q"))
		if s.send("q", keyed(2, ""))[0] {
			s.t.Error("a full queue took a message")
		}
	})
}

func TestMessageThatWasJustRejectedHoldsNoKey(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-message-deduplication": yes, "x-dead-letter-exchange": word(deadExchange)})
		// Each has to be read in its turn, which takes longer than looking up one key.
		var held []*received
		for _, c := range idsSized(20, 0, largeBytes) {
			s.send("q", c)
			held = append(held, s.take("q"))
		}
		s.settle(shard.Rejected, held...)
		s.send("q", idsSized(20, 0, largeBytes)[19])
		s.wantStatus("q", shard.Status{Ready: 1})
	})
}

func TestMessageWithNoTimeToLiveIsDeliveredWhileTheNextOnesKeyIsRead(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-message-ttl": number(0), "x-message-deduplication": yes, "x-cache-ttl": number(60_000)})
		in, err := s.consume("q", shard.ConsumerOptions{NoAck: true}, nil)
		s.must(err)
		batch := idsSized(2, 0, largeBytes)
		s.send("q", batch[1])
		s.pause(10 * time.Millisecond)
		s.send("q", batch...)
		if n := len(in.drain()); n != 2 {
			s.t.Errorf("%d messages were delivered, want 2", n)
		}
	})
}

func TestBatchThatAnotherQueueSharesLeavesRoomToReadForAChoosyOne(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("plain", nil)
		s.declare("choosy", table{"x-max-length-bytes": number(500), "x-overflow": word("reject-publish"), "x-dead-letter-exchange": word("")})
		s.send("choosy", slices.Concat(idsSized(1, 300, 400), idsSized(2, 0, 10))...)
		s.settle(shard.Accepted, s.take("choosy"))
		s.restart()
		c := idsSized(1, 340, 380)[0]
		for _, name := range []string{"plain", "choosy"} {
			s.must(s.Bind(catalog.BindingSpec{Source: deadExchange, Destination: name}))
		}
		_, err := s.publish(deadExchange, "", c.id, c.properties(0))
		s.must(err)
		s.wantStatus("choosy", shard.Status{Ready: 3})
	})
}

func TestKeysOnDiskAreForgottenOnceDeduplicationIsOff(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-message-deduplication": yes})
		s.send("q", keyed(1, "key"))
		q := s.engine("q")
		q.SetRules(settings.DefaultQueue(), &s.due)
		s.pause(periodMillis * time.Millisecond)
		q.SetRules(q.definition.Settings(), &s.due)
		s.send("q", keyed(2, "key"))
		s.wantStatus("q", shard.Status{Ready: 2})
	})
}

func TestChangeOfRulesLeavesTheSingleActiveConsumerInCharge(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-single-active-consumer": yes})
		s.send("q", keyed(1, ""), keyed(2, ""))
		_, err := s.consume("q", shard.ConsumerOptions{Prefetch: 1}, nil)
		s.must(err)
		s.wantStatus("q", shard.Status{Ready: 1, Unacked: 1, Consumers: 1})
		_, err = s.consume("q", shard.ConsumerOptions{}, wire.Table{}.Append("x-priority", number(1)))
		s.must(err)
		rules := s.engine("q").definition.Settings()
		rules.MaxLength = 100
		s.engine("q").SetRules(rules, &s.due)
		s.wantStatus("q", shard.Status{Ready: 1, Unacked: 1, Consumers: 2})
	})
}

func TestCrashDuringADeletionLeavesNoQueueThatLosesItsMessages(t *testing.T) {
	inScene(t, func(s *scene) {
		urgent := keyed(1, "")
		urgent.priority = 1
		s.declare("q", table{"x-max-priority": number(1)})
		s.send("q", urgent)
		_, err := s.engine("q").Delete(false, false, &s.due) // and the catalog never hears of it
		s.must(err)
		s.restart()

		s.declare("q", table{"x-max-priority": number(1)})
		s.send("q", urgent)
		s.restart()
		s.wantStatus("q", shard.Status{Ready: 1})
	})
}

func TestKeptLettersKeepTheirOrderForOneFullQueueWhileAnotherTakesSome(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", table{"x-max-length": number(0), "x-dead-letter-exchange": word(deadExchange), "x-dead-letter-strategy": word("at-least-once")})
		for _, name := range []string{"a", "b"} {
			s.declare(name, table{"x-max-length": number(1), "x-overflow": word("reject-publish")})
			s.must(s.Bind(catalog.BindingSpec{Source: deadExchange, Destination: name}))
			s.send(name, keyed(1, ""))
		}
		s.send("q", keyed(2, ""), keyed(3, ""), keyed(4, ""))
		for _, turn := range []struct {
			queue string
			id    int
		}{{"a", 1}, {"b", 1}, {"b", 2}, {"b", 3}, {"b", 4}, {"a", 2}} {
			s.pause(2 * time.Second)
			r := s.take(turn.queue)
			if id, _ := s.identify(r); id != turn.id {
				s.t.Fatalf("%s gave message %d, want %d", turn.queue, id, turn.id)
			}
			s.settle(shard.Accepted, r)
		}
	})
}

func TestATimeoutThatIsSetOrClearedReachesLiveConsumers(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("q", nil)
		setTimeout := func(millis int64) {
			rules := s.engine("q").definition.Settings()
			rules.ConsumerTimeout = millis
			s.engine("q").SetRules(rules, &s.due)
		}
		in, err := s.consume("q", shard.ConsumerOptions{}, nil)
		s.must(err)
		setTimeout(1000)
		s.send("q", keyed(1, ""))
		setTimeout(0)
		s.pause(time.Minute)
		s.wantStatus("q", shard.Status{Unacked: 1, Consumers: 1})

		setTimeout(1000)
		s.send("q", keyed(2, ""))
		s.pause(time.Minute)
		s.wantStatus("q", shard.Status{Ready: 1, Unacked: 1})
		s.settle(shard.Accepted, in.drain()...) // too late for the second only
		s.wantStatus("q", shard.Status{Ready: 1})
	})
}
