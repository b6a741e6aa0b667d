package broker

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/shard"
	"github.com/kancilmq/kancil/internal/vfs"
	"github.com/kancilmq/kancil/internal/wire"
)

// another returns a client of the same broker, for another goroutine.
func (c *client) another() *client {
	other := &client{t: c.t}
	var err error
	other.Session, err = c.broker.NewSession(c.user, "/", &other.due)
	c.must(err)
	other.publisher = other.NewPublisher(nil)
	return other
}

// Each actor sleeps for whole milliseconds, so they wake at the same instants and truly race.
func TestStreamsUnderConcurrentClients(t *testing.T) {
	eachSeed(t, 8, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			const rounds = 150
			options := crampedOptions(seed)
			options.Store.Tick = 20 * time.Millisecond
			c := mustOpenClient(t, vfs.NewMem(), options)
			c.declareSuperStream(3)
			c.mustDeclare("dead", nil)
			c.mustDeclare("brief", streamWith(table{"x-max-length-bytes": number(3000)}))

			var actors sync.WaitGroup
			var count uint64
			act := func(step func(c *client, random *rand.Rand, round int) error) {
				count++
				other, random := c.another(), rand.New(rand.NewPCG(seed, count))
				actors.Go(func() {
					defer other.Close()
					for round := range rounds {
						if err := step(other, random, round); err != nil {
							t.Error(err)
							return
						}
						other.due.Run()
						time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
					}
				})
			}
			for p := range 2 {
				act(func(c *client, _ *rand.Rand, round int) (err error) {
					if _, err = c.publish(superName, fmt.Sprint("key", round), p*rounds+round, properties{}); err == nil {
						_, err = c.publish("", "brief", round, properties{})
					}
					c.publisher.Flush()
					return err
				})
			}
			var accepted sync.Map
			for range 3 {
				act(func(c *client, random *rand.Rand, _ int) error {
					return c.visit(superName, inGroup("g", "first"), func(id int) shard.Outcome {
						if random.IntN(4) == 0 {
							return shard.Failed
						}
						if _, again := accepted.LoadOrStore(id, true); again {
							t.Errorf("message %d came after it was accepted", id)
						}
						return shard.Accepted
					})
				})
			}
			for _, arguments := range []wire.Table{
				wire.Table{}.Append(settings.StreamOffset, word("1s")),
				append(inGroup("g", "first"), toQueue("dead")...).Append("x-delayed-retry-min", number(5)),
			} {
				act(func(c *client, random *rand.Rand, _ int) error {
					return c.visit("brief", arguments, func(int) shard.Outcome { return shard.Outcome(random.IntN(5)) })
				})
			}
			act(func(c *client, random *rand.Rand, _ int) (err error) {
				for _, g := range (QueueView{c.engine("brief")}).Groups() {
					g.View.Consumers()
					g.View.Detail()
				}
				if random.IntN(4) == 0 {
					_, err = c.DeleteGroup("brief", "g")
				} else {
					_, err = c.SeekGroup("brief", "g", settings.Position{Kind: settings.AtOffset, Value: random.Int64N(rounds)})
				}
				return err
			})
			actors.Wait()

			in := c.mustConsume(superName, 2*rounds, inGroup("g", "first"))
			left := len(in.drain())
			for range accepted.Range {
				left++
			}
			if left != 2*rounds {
				t.Errorf("%d messages were accepted or are left, want %d", left, 2*rounds)
			}
			c.must(c.stop())
		})
	})
}

// visit consumes for a moment, and settles all that came.
func (c *client) visit(queue string, arguments wire.Table, judge func(id int) shard.Outcome) error {
	in, err := c.consume(queue, shard.ConsumerOptions{Prefetch: 4}, arguments)
	if err != nil {
		return err
	}
	c.due.Run()
	time.Sleep(time.Millisecond)
	if err := c.Cancel(in.Subscription); err != nil {
		return err
	}
	for _, r := range in.drain() {
		id, err := c.identify(r)
		if err != nil {
			return err
		}
		c.settle(judge(id), r)
	}
	return nil
}

func TestJoiningAGroupAsItIsDeletedMakesItAnew(t *testing.T) {
	onFakeClock(t, func(t *testing.T, c *client) *client {
		c.mustDeclare("s", streamWith(nil))
		other := c.another()
		defer other.Close()
		for range 200 {
			var deletion sync.WaitGroup
			deletion.Go(func() {
				for range 3 {
					if _, err := other.DeleteGroup("s", "g"); err != nil {
						t.Error(err)
					}
				}
			})
			_, err := c.consume("s", shard.ConsumerOptions{Prefetch: 1}, inGroup("g", "next"))
			deletion.Wait()
			c.must(err)
		}
		return c
	})
}
