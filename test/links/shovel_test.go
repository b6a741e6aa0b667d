package links

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/pki"
)

// eachWay runs a test with the shovel pushing, and with it pulling.
func eachWay(t *testing.T, near, far *site, test func(from, to *site, fromURI, toURI string)) {
	t.Helper()
	test(near, far, near.localURI(), far.uri())
	near.delete("/parameters/shovel/$v/s")
	test(far, near, far.uri(), near.localURI())
}

func TestAShovelMovesMessagesInOrder(t *testing.T) {
	eachPair(t, func(t *testing.T, near, far *site) {
		eachWay(t, near, far, func(from, to *site, fromURI, toURI string) {
			from.declare("in", nil)
			from.publish("", "in", numbered(0, 2500, 100)...)
			near.shovel(fromURI, toURI, inToOut)
			to.awaitReady("out", 2500)
			near.awaitLinks("shovels", 1, running)
			wantInOrder(t, to.consume("out"), 2500)
		})
	})
}

func TestAShovelKeepsBodiesAndProperties(t *testing.T) {
	t.Parallel()
	near, far := kancil(t), kancil(t, "frame_max = 8192")
	large := make([]byte, 9<<20) // more than a link holds at once
	_, _ = rand.Read(large)
	rich := amqp.Publishing{ContentType: "a/b", CorrelationId: "c", Priority: 3, Timestamp: time.Unix(1e9, 0), UserId: "guest", Headers: amqp.Table{"n": int16(7)}}
	near.declare("in", nil)
	near.publish("", "in", rich, amqp.Publishing{Body: large}, text("last"))
	near.shovel(near.localURI(), far.uri(), inToOut)
	far.awaitReady("out", 3)
	out := far.consume("out")
	d := expect.Bodies(t, out, "")
	expect.Equal(t, "properties", fmt.Sprint(d.ContentType, d.CorrelationId, d.Priority, d.Timestamp.Unix(), d.UserId, d.Headers["n"].(int16)), "a/bc3 1000000000guest7")
	expect.Equal(t, "the large body is whole", bytes.Equal(expect.Receive(t, out).Body, large), true)
	expect.Bodies(t, out, "last")
}

func TestAShovelBetweenExchangesMarksItsMessages(t *testing.T) {
	eachPair(t, func(t *testing.T, near, far *site) {
		far.bind("out", "amq.direct", "eu.paid")
		near.shovel(near.localURI(), far.uri(), `"src-exchange":"amq.topic","src-exchange-key":"eu.*","dest-exchange":"amq.direct",
			"add-forward-headers":true,"dest-add-timestamp-header":true,"dest-publish-properties":{"app_id":"moved","priority":4}`)
		near.awaitLinks("shovels", 1, running)
		near.publish("amq.topic", "us.paid", text("unwanted"))
		near.publish("amq.topic", "eu.paid", amqp.Publishing{Body: []byte("wanted"), AppId: "shop", MessageId: "m"})
		d := expect.Bodies(t, far.consume("out"), "wanted")
		hop := d.Headers["x-shovelled"].([]any)[0].(amqp.Table)
		expect.Equal(t, "the message", fmt.Sprintln(d.AppId, d.MessageId, d.Priority, hop["shovel-name"], hop["shovel-type"], hop["src-exchange-key"], hop["dest-uri"]),
			"moved m 4 s dynamic eu.* amqp://"+far.amqpAddr+"/"+far.vhost+"\n")
		expect.Equal(t, "it has a timestamp", d.Headers["x-shovelled-timestamp"].(int64) > 1e9, true)
	})
}

func TestAShovelFromAnExchangeMissesNothingAndLeavesNothing(t *testing.T) {
	eachFar(t, func(t *testing.T, near, far *site) {
		near.shovel(far.uri(), near.localURI(), `"src-exchange":"amq.fanout","dest-queue":"out"`)
		near.awaitLinks("shovels", 1, running)
		near.broker.Terminate()
		far.publish("amq.fanout", "", text("meanwhile"))
		near.broker.Restart()
		near.httpAddr, near.amqpAddr = near.broker.HTTPAddr, near.broker.Addr
		expect.Bodies(t, near.consume("out"), "meanwhile")
		near.delete("/shovels/vhost/$v/s")
		far.awaitText("/queues/$v", "shovel: ", false)
	})
}

func TestAShovelDeletesItself(t *testing.T) {
	eachPair(t, func(t *testing.T, near, far *site) {
		far.declare("in", nil)
		far.publish("", "in", numbered(0, 50, 1)...)
		for _, step := range []struct {
			keys  string
			moved int
		}{{`"src-delete-after":20,"src-prefetch-count":7`, 20}, {`"delete-after":"queue-length"`, 50}, {`"delete-after":"queue-length"`, 50}} {
			near.shovel(far.uri(), near.localURI(), inToOut+","+step.keys)
			near.awaitText("/parameters/shovel/$v", "src-uri", false)
			far.awaitReady("in", 50-step.moved)
			near.awaitReady("out", step.moved)
		}
		wantInOrder(t, near.consume("out"), 50)
	})
}

func TestARestartedShovelKeepsItsCount(t *testing.T) {
	t.Parallel()
	s := kancil(t)
	s.declare("in", nil)
	s.publish("", "in", numbered(0, 3, 1)...)
	s.shovel(s.localURI(), s.localURI(), inToOut+`,"src-delete-after":5`)
	s.awaitText("/shovels/$v", `"remaining":2`, true)
	s.delete("/shovels/vhost/$v/s/restart")
	s.publish("", "in", numbered(3, 7, 1)...)
	s.awaitText("/parameters/shovel/$v", "src-uri", false)
	s.awaitReady("in", 5)
	s.awaitReady("out", 5)
}

func TestTheOtherAckModesMoveMessagesToo(t *testing.T) {
	eachFar(t, func(t *testing.T, near, far *site) {
		far.declare("in", nil)
		near.declare("out", nil)
		out := near.consume("out")
		for _, mode := range []string{"on-publish", "no-ack"} {
			far.publish("", "in", numbered(0, 1500, 1)...)
			near.shovel(far.uri(), near.localURI(), inToOut+`,"ack-mode":"`+mode+`"`)
			wantInOrder(t, out, 1500)
			near.delete("/shovels/vhost/$v/s")
			far.awaitQueue("in", func(q amqp.Queue) bool { return q.Consumers == 0 && q.Messages == 0 })
		}
	})
}

// A source with a delivery limit would drop what a shovel requeued again and again.
func TestARefusedMessageStaysAtTheSource(t *testing.T) {
	eachFar(t, func(t *testing.T, near, far *site) {
		far.declare("in", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 2})
		far.publish("", "in", numbered(0, 30, 1)...)
		near.declare("out", amqp.Table{"x-max-length": 10, "x-overflow": "reject-publish"})
		near.shovel(far.uri(), near.localURI(), inToOut)
		near.awaitLinks("shovels", 1, func(l linkStatus) bool { return l.Refused >= 24 && l.Pending == 20 })
		near.delete("/shovels/vhost/$v/s")
		far.awaitReady("in", 20)

		near.shovel(far.uri(), near.localURI(), inToOut)
		near.awaitLinks("shovels", 1, func(l linkStatus) bool { return l.Refused > 0 })
		seen, out := map[int]bool{}, near.consume("out")
		for range 30 {
			seen[numberOf(t, expect.Receive(t, out))] = true
		}
		expect.Equal(t, "different messages", len(seen), 30)
	})
}

func TestAMessageForAMissingQueueStaysAtTheSource(t *testing.T) {
	eachFar(t, func(t *testing.T, near, far *site) {
		far.declare("out", nil)
		near.shovel(near.localURI(), far.uri(), inToOut+`,"dest-predeclared":true`)
		near.awaitLinks("shovels", 1, running)
		far.delete("/queues/$v/out")
		near.publish("", "in", numbered(0, 5, 1)...)
		near.awaitLinks("shovels", 1, failing("no queue 'out'"))
		far.declare("out", nil)
		wantInOrder(t, far.consume("out"), 5)
	})
}

func TestAMessageThatNeverPassesHoldsUpTheRestAndRepeatsNone(t *testing.T) {
	t.Parallel()
	near, far := kancil(t), kancil(t, "max_message_size = 1000")
	near.declare("in", nil)
	near.publish("", "in", append(numbered(0, 3, 1), numbered(3, 2, 2000)...)...)
	near.shovel(near.localURI(), far.uri(), inToOut+`,"reconnect-delay":0.01`)
	near.awaitLinks("shovels", 1, func(l linkStatus) bool { return l.Pending == 2 && failing("406")(l) })
	out := far.consume("out")
	wantAtLeastOnce(t, out, 3)
	near.delete("/shovels/vhost/$v/s")
	near.awaitReady("in", 2)
}

func TestAShovelWaitsOutAnAlarm(t *testing.T) {
	t.Parallel()
	near, far := kancil(t), kancil(t, "disk_free_limit.absolute = 1000000GB")
	near.shovel(near.localURI(), far.uri(), inToOut)
	near.awaitLinks("shovels", 1, running)
	near.publish("", "in", numbered(0, 10, 1)...)
	near.awaitLinks("shovels", 1, func(l linkStatus) bool { return l.State == "blocked" && l.Pending == 10 && l.Forwarded == 0 })
	near.delete("/shovels/vhost/$v/s")
	near.awaitReady("in", 10)
}

func TestDamageInMidTransferLosesNothing(t *testing.T) {
	const count, size = 6000, 500
	for name, damage := range map[string]func(near, far *site){
		"cut":       func(_, _ *site) {},
		"kill near": func(near, _ *site) { near.restart() },
		"kill far": func(_, far *site) {
			if far.broker != nil {
				far.restart()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachFar(t, func(t *testing.T, near, far *site) {
				for _, pulls := range []bool{false, true} {
					r := newRelay(t, far.amqpAddr, count*size/3)
					from, to, fromURI, toURI := near, far, near.localURI(), far.uriAt(r.addr)
					if pulls {
						from, to, fromURI, toURI = to, from, toURI, fromURI
					}
					from.declare("in", nil)
					from.publish("", "in", numbered(0, count, size)...)
					near.shovel(fromURI, toURI, inToOut)
					for _, next := range []int{count * size / 3, unlimited} {
						expect.Receive(t, r.stalled)
						damage(near, far)
						r.cut(next)
					}
					wantAtLeastOnce(t, to.consume("out"), count)
					near.delete("/shovels/vhost/$v/s")
				}
			})
		})
	}
}

func TestALocalEndHasOnlyItsMakersRights(t *testing.T) {
	t.Parallel()
	admin := kancil(t)
	vault := admin.in("vault")
	vault.declare("in", nil)
	vault.publish("", "in", text("secret"))
	admin.put("/users/pat", `{"password":"pw","tags":"policymaker"}`)
	admin.put("/permissions/$v/pat", `{"configure":".*","write":".*","read":".*"}`)
	pat := *admin
	pat.login = url.UserPassword("pat", "pw")

	pat.shovel("amqp://guest:guest@/vault", admin.localURI(), inToOut+`,"reconnect-delay":0.01`)
	admin.awaitLinks("shovels", 1, failing("access to vhost 'vault' refused for user 'pat'"))

	// Neither a restore of the definitions nor a set of upstreams lends it more.
	admin.succeed(http.MethodPost, "/definitions", admin.succeed(http.MethodGet, "/definitions", ""))
	admin.put("/parameters/federation-upstream/$v/up", `{"value":{"uri":"amqp:///vault","queue":"public"}}`)
	pat.put("/parameters/federation-upstream-set/$v/set", `{"value":[{"upstream":"up","queue":"in"}]}`)
	pat.put("/policies/$v/p", `{"pattern":"^out$","definition":{"federation-upstream-set":"set"}}`)
	admin.awaitLinks("federation-links", 1, failing("user 'pat' may not"))
	vault.put("/permissions/$v/pat", `{"configure":"","write":"","read":"^other$"}`)
	admin.awaitLinks("shovels", 1, failing("access to queue 'in' in vhost 'vault' refused for user 'pat'"))
	vault.awaitReady("in", 1)

	vault.put("/permissions/$v/pat", `{"configure":"","write":"","read":"^in$"}`)
	expect.Bodies(t, admin.consume("out"), "secret")
	admin.delete("/users/pat")
	admin.awaitLinks("shovels", 1, failing("user 'pat', who made the link, is gone"))
}

func TestAShovelTriesEachURIAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	near, far := kancil(t, "log.console.level = debug"), kancil(t)
	wrong := "amqp://guest:hunter2@" + far.amqpAddr + "?password=hunter2"
	near.shovel(wrong, near.localURI(), inToOut+`,"reconnect-delay":0`)
	near.awaitLinks("shovels", 1, failing("403"))
	shown := near.succeed(http.MethodGet, "/shovels", "")
	_, refusal := near.request(http.MethodPut, "/parameters/shovel/$v/s", `{"value":{"src-uri":"amqp://guest:hunter2/x@h","dest-uri":"amqp://","src-queue":"q"}}`)
	contains(t, refusal, "src-uri", "percent-encode")

	near.put("/parameters/shovel/$v/s", fmt.Sprintf(`{"value":{"src-uri":[%q,%q],"dest-uri":%q,%s}}`, wrong, far.uri(), near.localURI(), inToOut))
	near.awaitLinks("shovels", 1, running)
	if all := shown + refusal + near.succeed(http.MethodGet, "/connections", "") + near.broker.Log(); strings.Contains(all, "hunter2") {
		t.Errorf("a password shows in:\n%s", all)
	}
	contains(t, near.broker.Log(), "no effect: password in src-uri")
}

func TestAShovelVerifiesTLS(t *testing.T) {
	t.Parallel()
	authority := pki.NewAuthority(t)
	pem := authority.WriteFile("server.pem", "localhost")
	near, far := kancil(t), kancil(t, "listeners.ssl.default = 127.0.0.1:0", "ssl_options.certfile = "+pem, "ssl_options.keyfile = "+pem)
	uri := "amqps://guest:guest@" + far.broker.TLSAddr + "/" + far.vhost
	near.shovel(near.localURI(), uri, inToOut)
	near.awaitLinks("shovels", 1, failing("certificate"))
	near.shovel(near.localURI(), uri+"?cacertfile="+url.QueryEscape(authority.RootFile()), inToOut)
	near.awaitLinks("shovels", 1, running)
	near.publish("", "in", text("private"))
	expect.Bodies(t, far.consume("out"), "private")
}

func TestOperatorsSeeAndRestartLinks(t *testing.T) {
	t.Parallel()
	s := kancil(t)
	ctl := func(args ...string) string {
		out, err := harness.Command(t, append([]string{"ctl", "--url", s.url()}, args...)...).Wait()
		expect.Equal(t, out, err, 0)
		return out
	}
	s.shovel(s.localURI(), s.localURI(), inToOut+`,"src-predeclared":true,"reconnect-delay":0`)
	s.awaitLinks("shovels", 1, failing("no queue 'in'"))
	contains(t, ctl("shovel_status"), "\ts\tterminated\t")
	s.declare("in", nil)
	s.publish("", "in", text("one"))
	ctl("restart_shovel", "-p", s.vhost, "s")
	s.awaitLinks("shovels", 1, func(l linkStatus) bool { return l.Forwarded == 1 })

	s.federate(s.in("up").localURI(), "", "amq.topic")
	id := s.awaitLinks("federation-links", 1, running)[0].ID
	contains(t, ctl("federation_status"), id+"\t"+s.vhost+"\texchange\tamq.topic\t")
	expect.Equal(t, "the links that are down", ctl("federation_status", "--only-down", "-s"), "")

	response, err := http.Get("http://" + s.broker.MetricsAddr + "/metrics/per-object")
	must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	must(t, err)
	contains(t, string(metrics), `rabbitmq_shovel_dynamic{status="running"} 1`, `rabbitmq_federation_links{status="running"} 1`,
		`kancil_link_forwarded_total{vhost="`+s.vhost+`",kind="shovel",name="s",`)

	ctl("restart_federation_link", id)
	s.in("up").awaitText("/exchanges/$v", ` B"`, true)
	ctl("delete_shovel", "-p", s.vhost, "s")
	s.awaitLinks("shovels", 0, running)
}

// On the default exchange, CC would name further queues: here the source itself.
func TestAShovelToAQueueMakesNoCopies(t *testing.T) {
	eachFar(t, func(t *testing.T, near, far *site) {
		far.declare("in", nil)
		far.declare("out", nil)
		far.publish("", "elsewhere", amqp.Publishing{Body: []byte("copy"), Headers: amqp.Table{"CC": []any{"in"}}})
		near.shovel(far.uri(), far.uri(), inToOut)
		out := far.consume("out")
		expect.Equal(t, "its headers", fmt.Sprint(expect.Bodies(t, out, "copy").Headers), "map[x-original-cc:[in]]")
		far.publish("", "in", text("next"))
		expect.Bodies(t, out, "next")
	})
}
