package links

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// eachMigration runs a test with a source, and a target that lacks its vhost.
func eachMigration(t *testing.T, test func(t *testing.T, from, to *site)) {
	eachPair(t, func(t *testing.T, from, to *site) {
		to = to.in(from.vhost)
		to.delete("/vhosts/$v")
		test(t, from, to)
	})
}

func startMigration(from, to *site, args ...string) *harness.Run {
	from.t.Helper()
	return harness.Command(from.t, append([]string{"migrate", "--from", from.url(), "--to", to.url(), "--vhost", from.vhost}, args...)...)
}

var spaces = regexp.MustCompile(` +`)

// finish returns what a command printed, with single spaces.
func finish(t testing.TB, run *harness.Run, wantCode int) string {
	t.Helper()
	output, code := run.Wait()
	expect.Equal(t, "the exit code after\n"+output, code, wantCode)
	return spaces.ReplaceAllString(output, " ")
}

func awaitOutput(t testing.TB, run *harness.Run, part string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if output := run.Output(); !strings.Contains(output, part) {
			return fmt.Errorf("%q is missing from:\n%s", part, output)
		}
		return nil
	})
}

var stream = amqp.Table{"x-queue-type": "stream"}

func (s *site) replay(queue string) <-chan amqp.Delivery {
	s.t.Helper()
	ch := s.channel()
	must(s.t, ch.Qos(60000, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(s.t, err)
	return deliveries
}

func TestAMigrationBringsDefinitionsAndMessages(t *testing.T) {
	eachMigration(t, func(t *testing.T, from, to *site) {
		app := harness.Name("app")
		from.put("/users/"+app, `{"password_hash":"kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR","tags":""}`) // test12
		from.put("/permissions/$v/"+app, `{"configure":"","write":".*","read":".*"}`)
		from.put("/policies/$v/p", `{"pattern":"^none$","definition":{"max-length":5}}`)
		from.put("/exchanges/$v/shop", `{"type":"topic","durable":true}`)
		from.shovel("amqp:///"+from.vhost, "amqp:///"+from.vhost, inToOut)
		from.awaitLinks("shovels", 1, running)
		from.bind("orders", "shop", "order.*")
		from.declare("copy", nil)
		from.declare("ledger", amqp.Table{"x-queue-type": "quorum"})
		from.declare("events", stream)
		_, err := from.channel().QueueDeclare("brief", true, true, false, false, nil)
		must(t, err)
		rich := amqp.Publishing{Body: []byte("rich"), MessageId: "m", Timestamp: time.Unix(1e9, 0), Headers: amqp.Table{"n": int16(7), "CC": []any{"copy"}}}
		from.publish("shop", "order.paid", append(numbered(0, 5000, 100), rich)...)
		for _, queue := range []string{"ledger", "events", "brief"} {
			from.publish("", queue, numbered(0, 300, 1)...)
		}

		contains(t, finish(t, startMigration(from, to, "--dry-run"), 0), "policies 1, exchanges 1, queues 7, bindings 1", "Streams are copied")
		status, _ := to.request(http.MethodGet, "/vhosts/$v", "")
		expect.Equal(t, "the vhost's status after a dry run", status, http.StatusNotFound)
		contains(t, finish(t, startMigration(from, to, "--yes"), 0), " orders 5001 0 ok", " ledger 300 0 ok", " brief 300 0 ok", " events 300 - copied", " copy 0 0 ok")
		from.awaitReady("brief", 0) // which a consumer would have deleted
		to.awaitText("/policies/$v/p", `"max-length":5`, true)
		to.awaitLinks("shovels", 1, running)

		to.login = url.UserPassword(app, "test12")
		to.publish("shop", "order.new", text("new"))
		orders := to.consume("orders")
		wantInOrder(t, orders, 5000)
		d := expect.Bodies(t, orders, "rich")
		expect.Equal(t, "properties", fmt.Sprintln(d.MessageId, d.Timestamp.Unix(), d.Headers["n"].(int16), d.DeliveryMode), "m 1000000000 7 2\n")
		if to.broker != nil {
			expect.Equal(t, "its way", fmt.Sprintln(d.Exchange, d.RoutingKey, d.Headers["CC"]), "shop order.paid [copy]\n")
		}
		expect.Bodies(t, orders, "new")
		to.awaitReady("copy", 0)
		wantInOrder(t, to.consume("ledger"), 300)
		wantInOrder(t, to.replay("events"), 300)
	})
}

func TestAStreamIsCopiedOnceHoweverOftenItRuns(t *testing.T) {
	eachMigration(t, func(t *testing.T, from, to *site) {
		from.declare("events", stream)
		from.declare("empty", stream)
		from.publish("", "events", numbered(0, 100, 1)...)
		contains(t, finish(t, startMigration(from, to, "--yes"), 0), " events 100 ", " empty 0 ")
		from.delete("/queues/$v/empty")
		from.publish("", "events", numbered(100, 50, 1)...)
		contains(t, finish(t, startMigration(from, to, "--yes"), 0), " events 50 ")
		to.publish("", "events", text("150")) // which hides the copy's last mark
		contains(t, finish(t, startMigration(from, to, "--yes"), 0), " events 0 ")
		events := to.replay("events")
		wantInOrder(t, events, 151)
		expect.Silence(t, events)
	})
}

func TestAMigrationThatIsCutShortLosesNothing(t *testing.T) {
	const count, size = 12000, 500
	eachMigration(t, func(t *testing.T, from, to *site) {
		from.declare("orders", nil)
		from.declare("events", stream)
		from.publish("", "orders", numbered(0, count, size)...)
		from.publish("", "events", numbered(0, count, size)...)
		r := newRelay(t, to.amqpAddr, count*size/3)
		killed := startMigration(from, to, "--yes", "--to-amqp", "amqp://"+r.addr)
		expect.Receive(t, r.stalled)
		killed.Signal(os.Kill)
		finish(t, killed, -1)
		from.awaitQueue("orders", func(q amqp.Queue) bool { return q.Consumers == 0 })

		r.cut(count * size / 3)
		run := startMigration(from, to, "--yes", "--to-amqp", "amqp://"+r.addr)
		expect.Receive(t, r.stalled)
		for _, s := range []*site{from, to} {
			if s.broker != nil {
				s.restart()
			}
		}
		r.cut(unlimited)
		contains(t, finish(t, run, 0), "trying again")
		from.awaitReady("orders", 0)
		wantAtLeastOnce(t, to.consume("orders"), count)
		wantInOrder(t, to.replay("events"), count)
	})
}

func TestFollowingMovesWhatArrivesDuringTheCutOver(t *testing.T) {
	eachMigration(t, func(t *testing.T, from, to *site) {
		from.declare("orders", amqp.Table{"x-single-active-consumer": true})
		busy := from.channel()
		must(t, busy.Qos(1, 0, false))
		held, err := busy.Consume("orders", "", false, false, false, false, nil)
		must(t, err)
		from.publish("", "orders", text("held"), text("0"))
		expect.Bodies(t, held, "held")

		run := startMigration(from, to, "--yes", "--follow")
		awaitOutput(t, run, "caught up")
		from.publish("", "orders", numbered(1, 250, 1)...)
		orders := to.consume("orders")
		wantInOrder(t, orders, 251)
		must(t, busy.Close())
		from.awaitQueue("orders", func(q amqp.Queue) bool { return q.Consumers == 0 })
		run.Signal(os.Interrupt)
		contains(t, finish(t, run, 0), " orders 252 0 ok")
		expect.Bodies(t, orders, "held")
	})
}

// With a delivery limit of 0, the source drops whatever is requeued.
func TestFollowingALivePublisherRequeuesNothing(t *testing.T) {
	const count, counted = 9000, 6000
	eachMigration(t, func(t *testing.T, from, to *site) {
		from.declare("orders", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
		from.publish("", "orders", numbered(0, counted, 500)...)
		r := newRelay(t, to.amqpAddr, 100_000)
		startMigration(from, to, "--yes", "--follow", "--to-amqp", "amqp://"+r.addr)
		expect.Receive(t, r.stalled)
		from.publish("", "orders", numbered(counted, count-counted, 500)...)
		r.resume()
		wantInOrder(t, to.consume("orders"), count)
	})
}

// The messages whose acks are held back are more than the engine has room for.
func TestAMigrationOfLargeMessagesRequeuesNothing(t *testing.T) {
	const count, size = 300, 100_000
	eachMigration(t, func(t *testing.T, from, to *site) {
		from.declare("orders", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})
		from.publish("", "orders", numbered(0, count, size)...)
		contains(t, finish(t, startMigration(from, to, "--yes"), 0), "at its delivery limit", " orders 300 0 ok")
		wantInOrder(t, to.consume("orders"), count)
	})
}

func TestAMigrationEndsWhenCountedMessagesNeverCome(t *testing.T) {
	t.Parallel()
	from, to := kancil(t), kancil(t)
	from.declare("orders", nil)
	from.publish("", "orders", numbered(0, 9000, 500)...)
	r := newRelay(t, to.amqpAddr, 100_000)
	run := startMigration(from, to, "--yes", "--to-amqp", "amqp://"+r.addr)
	expect.Receive(t, r.stalled)
	from.awaitQueue("orders", func(q amqp.Queue) bool { return q.Messages <= 5000 })
	from.delete("/queues/$v/orders/contents")
	r.resume()
	contains(t, finish(t, run, 0), " 0 ok")
	to.vhost = from.vhost
	wantInOrder(t, to.consume("orders"), 4000)
}

func TestAMigrationBorrowsRightsAndKeepsItsLogin(t *testing.T) {
	from, to := kancil(t), kancil(t)
	from.put("/users/admin", `{"password":"old-hunter2","tags":"administrator"}`)
	to.put("/users/admin", `{"password":"new-hunter2","tags":"administrator"}`)
	from.declare("orders", nil)
	from.publish("", "orders", amqp.Publishing{Body: []byte("signed"), UserId: "guest"})
	t.Setenv("KANCIL_FROM_PASSWORD", "old-hunter2")
	for range 2 {
		output := finish(t, harness.Command(t, "migrate", "--from", "http://admin@"+from.httpAddr, "--to", "http://admin:new-hunter2@"+to.httpAddr, "-y"), 0)
		expect.Equal(t, "a password shows", strings.Contains(output, "hunter2"), false)
	}
	to.vhost = from.vhost
	expect.Equal(t, "user_id", expect.Bodies(t, to.consume("orders"), "signed").UserId, "guest")
	for _, s := range []*site{from, to} {
		status, _ := s.request(http.MethodGet, "/permissions/$v/admin", "")
		expect.Equal(t, "the status of the borrowed permission", status, http.StatusNotFound)
	}
}

func TestAMigrationSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	from, to := kancil(t), kancil(t, "max_message_size = 100")
	from.declare("orders", nil)
	from.publish("", "orders", numbered(0, 3, 200)...)
	from.put("/users/pat", `{"password":"pw","tags":"policymaker"}`)
	otherWay := func(s *site) string { return "amqp://" + newRelay(t, s.amqpAddr, unlimited).addr }
	for want, args := range map[string][]string{
		`--from: user "pat" needs the tag administrator`:         {"--from", "http://pat:pw@" + from.httpAddr},
		`--to: user "guest" cannot log in`:                       {"--to", "http://guest:wrong@" + to.httpAddr},
		"the source has no vhost":                                {"--vhost", "missing"},
		"both brokers seem to be at":                             {"--to", from.url()},
		"are the same broker":                                    {"--to", from.url(), "--to-amqp", otherWay(from)},
		"another broker than the one with the API":               {"--to-amqp", otherWay(from)},
		"orders 0 3 failed: destination: the broker replied 406": {},
	} {
		contains(t, finish(t, startMigration(from, to, append(args, "--yes")...), 1), want)
	}
	from.awaitReady("orders", 3)
}

func TestOnlyAdministratorsRestoreMessages(t *testing.T) {
	t.Parallel()
	s := kancil(t)
	s.declare("orders", nil)
	s.put("/users/app", `{"password":"pw","tags":"policymaker"}`)
	s.put("/permissions/$v/app", `{"configure":".*","write":".*","read":".*"}`)
	app := *s
	app.login = url.UserPassword("app", "pw")
	restore := amqp.Table{"x-kancil-restore": true}
	_, err := app.channel().QueueDeclarePassive("orders", true, false, false, false, restore)
	expect.Refusal(t, err, amqp.AccessRefused, "not an administrator")

	s.put("/users/app", `{"password":"pw","tags":"administrator"}`)
	ch := app.channel()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	_, err = ch.QueueDeclarePassive("orders", true, false, false, false, restore)
	must(t, err)
	must(t, ch.Publish("gone", "key", false, false, text("restored")))
	expect.Equal(t, "its exchange", expect.Bodies(t, s.consume("orders"), "restored").Exchange, "gone")
	s.put("/users/app", `{"password":"pw","tags":""}`)
	must(t, ch.Publish("gone", "key", false, false, text("too late")))
	expect.Refusal(t, expect.Receive(t, closed), amqp.AccessRefused, "not an administrator")
}

func TestAMigrationCountsWhatConsumersHold(t *testing.T) {
	eachMigration(t, func(t *testing.T, from, to *site) {
		for _, label := range []string{"classic", "quorum"} {
			from.declare(label, amqp.Table{"x-queue-type": label})
			from.publish("", label, numbered(0, 5, 1)...)
			ch := from.channel()
			must(t, ch.Qos(2, 0, false))
			held, err := ch.Consume(label, "", false, false, false, false, nil)
			must(t, err)
			expect.Bodies(t, held, "0", "1")
		}
		contains(t, finish(t, startMigration(from, to, "--yes"), 1), "Not moved: messages that consumers hold",
			" classic 3 2 not moved: 2 held by consumers", " quorum 3 2 not moved: 2 held by consumers", "4 messages are left")
	})
}

func TestAMigrationCountsDelayedMessages(t *testing.T) {
	t.Parallel()
	from, to := kancil(t), kancil(t)
	from.put("/exchanges/$v/later", `{"type":"x-delayed-message","durable":true,"arguments":{"x-delayed-type":"direct"}}`)
	from.publish("later", "key", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}})
	from.declare("retries", amqp.Table{"x-delayed-retry-min": 3_600_000})
	from.publish("", "retries", text("failed"))
	d, _, err := from.channel().Get("retries", false)
	must(t, err)
	must(t, d.Reject(true))
	from.awaitText("/queues/$v/retries", `"messages_delayed":1`, true)
	contains(t, finish(t, startMigration(from, to, "--yes"), 1), "until they are due (now 2)",
		" later (exchange) 0 1 not moved: 1 delayed", " retries 0 1 not moved: 1 delayed", "2 messages are left")
}

func TestAMigrationNamesQueuesThatAreNewerThanItsPlan(t *testing.T) {
	eachMigration(t, func(t *testing.T, from, to *site) {
		run := startMigration(from, to, "--yes", "--follow")
		awaitOutput(t, run, "caught up")
		from.declare("late", nil)
		from.publish("", "late", text("one"))
		run.Signal(os.Interrupt)
		contains(t, finish(t, run, 1), " late 0 1 failed: it was declared after the plan")
		contains(t, finish(t, startMigration(from, to, "--yes"), 0), " late 1 0 ok")
	})
}

func TestAPlanNamesLinksThatWouldHaveEveryRight(t *testing.T) {
	t.Parallel()
	from, to := kancil(t), kancil(t)
	value := fmt.Sprintf(`{"uri":%q}`, from.localURI())
	from.put("/parameters/federation-upstream/$v/owned", `{"value":`+value+`}`)
	from.succeed(http.MethodPost, "/definitions/$v", `{"parameters":[{"component":"federation-upstream","name":"ownerless","value":`+value+`}]}`)
	contains(t, finish(t, startMigration(from, to, "--dry-run"), 0),
		"until a user sets their parameters again.\n federation-upstream \"ownerless\" in \""+from.vhost+"\"\n")
}
