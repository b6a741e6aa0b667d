package lifecycle

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
)

var singleActive = amqp.Table{"x-single-active-consumer": true}

func TestALowerPriorityConsumerGetsOnlyWhatTheHigherHasNoRoomFor(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue()
		low := c.subscribe(q, 0, amqp.Table{"x-priority": -1})
		usual := c.subscribe(q, 1)
		high := c.subscribe(q, 2, amqp.Table{"x-priority": int8(5)})
		c.publish("", q, "1", "2", "3", "4")
		d := high.next("1", "2")
		usual.next("3")
		low.next("4")
		must(t, d.Ack(true))
		high.publish("", q, "5") // on the ack's channel, so after it
		high.next("5")
	})
}

func TestConsumersOfEqualPriorityTakeTurns(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue()
		low := c.subscribe(q, 0)
		a, b := c.subscribe(q, 0, amqp.Table{"x-priority": 1}), c.subscribe(q, 0, amqp.Table{"x-priority": 1})
		for range 3 {
			c.publish("", q, "m")
			c.publish("", q, "m")
			a.next("m")
			b.next("m")
		}
		wantSilence(t, low.deliveries)
	})
}

func TestOnlyTheFirstConsumerIsActiveEvenWhenItIsFull(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue(singleActive)
		first, second, third := c.subscribe(q, 1), c.subscribe(q, 0), c.subscribe(q, 0)
		c.publish("", q, "1", "2")
		first.next("1")
		wantSilence(t, second.deliveries)
		equal(t, "consumers", c.inspect(q).Consumers, 3)

		must(t, first.Close())
		equal(t, "redelivered", second.next("1").Redelivered, true)
		must(t, second.next("2").Ack(true))
		must(t, second.Cancel(second.tag, false))
		c.publish("", q, "3")
		third.next("3")
	})
}

func TestAWaitingConsumerLeavesWithoutDisturbingTheActiveOne(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		q := c.queue(singleActive)
		active, waiting, last := c.subscribe(q, 0), c.subscribe(q, 0), c.subscribe(q, 0)
		must(t, waiting.Close())
		c.publish("", q, "1", "2")
		active.next("1", "2")
		wantSilence(t, last.deliveries)
	})
}

func TestSingleActiveFalseSharesTheWork(t *testing.T) {
	eachLabel(t, func(_ *testing.T, c *client) {
		q := c.queue(amqp.Table{"x-single-active-consumer": false})
		a, b := c.subscribe(q, 1), c.subscribe(q, 1)
		c.publish("", q, "m", "m")
		a.next("m")
		b.next("m")
	})
}

func TestASingleActiveQueueRefusesAnExclusiveConsumerButAllowsGet(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("classic")
		q := c.queue(singleActive)
		_, err := c.channel().Consume(q, "", false, true, false, false, nil)
		wantRefusal(t, err, amqp.AccessRefused, "exclusive use")
		s := c.subscribe(q, 1)
		c.publish("", q, "1", "2")
		s.next("1")
		c.get(q, "2")
	})
}

func TestAHigherPriorityTakesOverOnceTheActiveConsumerHasSettled(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("quorum")
		q := c.queue(singleActive)
		old := c.subscribe(q, 1)
		c.publish("", q, "1", "2")
		d := old.next("1")
		newcomer := c.subscribe(q, 0, amqp.Table{"x-priority": 1})
		wantSilence(t, newcomer.deliveries)
		must(t, d.Ack(false))
		newcomer.next("2")
	})
}

func TestAHigherPriorityTakesOverWhenTheActiveConsumerRequeuesItsLast(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(singleActive)
		old := c.subscribe(q, 0)
		c.publish("", q, "m")
		d := old.next("m")
		newcomer := c.subscribe(q, 0, amqp.Table{"x-priority": 1})
		must(t, d.Nack(false, true))
		newcomer.next("m")
	})
}

func TestAHigherPriorityTakesOverFromAnIdleConsumerAndGivesBack(t *testing.T) {
	eachLabel(t, func(t *testing.T, c *client) {
		c.rabbitMQOnlyOn("quorum")
		q := c.queue(singleActive)
		old, newcomer := c.subscribe(q, 0), c.subscribe(q, 0, amqp.Table{"x-priority": 1})
		c.publish("", q, "m")
		newcomer.next("m")
		must(t, newcomer.Close())
		old.next("m")
	})
}

// wantTimeout has a consumer sit on two deliveries until the broker cancels it.
func wantTimeout(t *testing.T, c *client, q string, consumerArgs amqp.Table) {
	t.Helper()
	c.publish("", q, "1", "2")
	subscribed := time.Now()
	s := c.subscribe(q, 0, consumerArgs)
	first, second := s.next("1"), s.next("2")
	equal(t, "cancelled tag", receive(t, s.cancelled), s.tag)
	notBefore(t, "the cancel", subscribed, short)
	c.waitReady(q, 2)
	equal(t, "consumers", c.inspect(q).Consumers, 0)

	// Late settlements neither close the channel nor touch the requeued messages.
	must(t, first.Ack(false))
	must(t, second.Nack(false, true))
	s.publish("", q, "3")
	other := c.channel()
	again, _, err := other.Get(q, true) // or the timeout could take it back
	must(t, err)
	equal(t, "body", string(again.Body), "1")
	equal(t, "redelivered", again.Redelivered, true)
	other.wantDrained(q, "2", "3")
}

func TestAConsumerTimeoutRequeuesAndCancels(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		timeout := amqp.Table{"x-consumer-timeout": ms(short)}
		wantTimeout(t, c, c.queue(timeout), nil)
		wantTimeout(t, c, c.queue(), timeout)
		wantTimeout(t, c, c.queue(amqp.Table{"x-consumer-timeout": ms(long)}), timeout)
	})
}

func TestTheConfigurationSetsAConsumerTimeout(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "consumer_timeout = 200")
	for _, label := range labels {
		c := connect(t, b, label)
		wantTimeout(t, c, c.queue(), nil)
	}
}

func TestAConsumerTimeoutSparesTheRestOfTheChannel(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		strict, lenient := c.queue(amqp.Table{"x-consumer-timeout": ms(short)}), c.queue()
		s := c.subscribe(strict, 0)
		patient, err := s.Consume(lenient, "", false, false, false, false, nil)
		must(t, err)
		c.publish("", lenient, "long job")
		receiveBodies(t, patient, "long job")
		c.publish("", strict, "stuck")
		s.next("stuck")
		equal(t, "cancelled tag", receive(t, s.cancelled), s.tag)
		c.wantStaysEmpty(lenient)

		c.publish("", lenient, "next job")
		must(t, receiveBodies(t, patient, "next job").Ack(true)) // covers the tag that timed out
		must(t, s.Close())
		c.wantDrained(strict, "stuck")
		c.wantStaysEmpty(lenient)
	})
}

func TestAConsumerWithNothingUnsettledNeverTimesOut(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		const timeout = time.Second
		q := c.queue(amqp.Table{"x-consumer-timeout": ms(timeout)})
		s := c.subscribe(q, 0)
		c.publish("", q, "1")
		must(t, s.next("1").Ack(false))
		time.Sleep(timeout + short)
		published := time.Now()
		c.publish("", q, "2")
		s.next("2")
		receive(t, s.cancelled)
		notBefore(t, "the cancel", published, timeout)
	})
}

func TestAStuckActiveConsumerIsReplaced(t *testing.T) {
	eachKancilLabel(t, func(t *testing.T, c *client) {
		q := c.queue(singleActive)
		stuck, spare := c.subscribe(q, 0, amqp.Table{"x-consumer-timeout": ms(short)}), c.subscribe(q, 0)
		c.publish("", q, "m")
		stuck.next("m")
		equal(t, "redelivered", spare.next("m").Redelivered, true)
	})
}

func TestAConsumerTimeoutDoesNotDeleteAnAutoDeleteQueue(t *testing.T) {
	harness.KancilOnly(t, "RabbitMQ closes the channel instead")
	t.Parallel()
	c := connect(t, harness.Start(t), "classic")
	q := harness.Name("q")
	_, err := c.QueueDeclare(q, true, true, false, false, amqp.Table{"x-consumer-timeout": ms(short)})
	must(t, err)
	wantTimeout(t, c, q, nil)
}
