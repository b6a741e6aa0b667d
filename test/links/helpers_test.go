// Package links tests shovels, federation and migration between real brokers.
//
// With KANCIL_TEST_PEER set to the URL of a RabbitMQ's management API, with an
// administrator's login, most tests also run with that broker on either side. It
// needs the shovel and federation plugins and their management. The tests leave
// users behind, so give them a broker that you can throw away.
package links

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var must = expect.Must

// A site is a vhost of a test's own, in some broker.
type site struct {
	t      testing.TB
	broker *harness.Broker // nil for RabbitMQ
	login  *url.Userinfo
	vhost  string

	httpAddr, amqpAddr string
}

func kancil(t testing.TB, config ...string) *site {
	t.Helper()
	b := harness.Prepare(t, append(config, "cluster_name = "+harness.Name("kancil"))...)
	host := harness.Loopback()
	b.SetFlag("--amqp-addr", host+":0")
	b.SetFlag("--http-addr", host+":0")
	b.Restart()
	s := &site{t: t, broker: b, login: url.UserPassword("guest", "guest"), httpAddr: b.HTTPAddr, amqpAddr: b.Addr}
	return s.in(harness.Name("v"))
}

func rabbit(t testing.TB) *site {
	t.Helper()
	u, err := url.Parse(os.Getenv("KANCIL_TEST_PEER"))
	if err != nil || u.Host == "" {
		t.Skip("KANCIL_TEST_PEER names no RabbitMQ")
	}
	s := &site{t: t, login: u.User, httpAddr: u.Host}
	type listener struct {
		Protocol string
		Port     int
	}
	for _, l := range get[struct{ Listeners []listener }](s, "/overview").Listeners {
		if l.Protocol == "amqp" {
			s.amqpAddr = net.JoinHostPort(u.Hostname(), strconv.Itoa(l.Port))
		}
	}
	return s.in(harness.Name("v"))
}

// in returns another vhost of the same broker.
func (s *site) in(vhost string) *site {
	other := *s
	other.vhost = vhost
	other.put("/vhosts/$v", `{}`)
	other.put("/permissions/$v/"+s.login.Username(), `{"configure":".*","write":".*","read":".*"}`)
	if s.broker == nil {
		s.t.Cleanup(func() { other.request(http.MethodDelete, "/vhosts/$v", "") })
	}
	return &other
}

// restart kills the broker, and starts it again at the same addresses.
func (s *site) restart() {
	s.broker.Kill()
	s.broker.SetFlag("--amqp-addr", s.amqpAddr)
	s.broker.SetFlag("--http-addr", s.httpAddr)
	s.broker.Restart()
}

// eachPair runs a test with a near broker, which has the link, and a far one.
func eachPair(t *testing.T, test func(t *testing.T, near, far *site)) {
	eachFar(t, test)
	t.Run("RabbitMQ near", func(t *testing.T) { t.Parallel(); test(t, rabbit(t), kancil(t)) })
}

// eachFar is eachPair for what only Kancil does.
func eachFar(t *testing.T, test func(t *testing.T, near, far *site)) {
	t.Parallel()
	t.Run("Kancil", func(t *testing.T) { t.Parallel(); test(t, kancil(t), kancil(t)) })
	t.Run("RabbitMQ far", func(t *testing.T) { t.Parallel(); far := rabbit(t); test(t, kancil(t), far) })
}

func (s *site) uri() string { return s.uriAt(s.amqpAddr) }
func (s *site) uriAt(addr string) string {
	return "amqp://" + s.login.String() + "@" + addr + "/" + s.vhost
}
func (s *site) localURI() string { return "amqp:///" + s.vhost }
func (s *site) url() string      { return "http://" + s.login.String() + "@" + s.httpAddr }

// request takes $v in a path for the vhost.
func (s *site) request(method, path, body string) (status int, answer string) {
	s.t.Helper()
	r, err := http.NewRequest(method, s.url()+"/api"+strings.ReplaceAll(path, "$v", s.vhost), strings.NewReader(body))
	must(s.t, err)
	r.Header.Set("Content-Type", "application/json")
	r.Close = true // the broker may be restarted
	response, err := http.DefaultClient.Do(r)
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return response.StatusCode, string(text)
}

func (s *site) succeed(method, path, body string) string {
	s.t.Helper()
	status, answer := s.request(method, path, body)
	if status/100 != 2 {
		s.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	return answer
}

func (s *site) put(path, body string) { s.t.Helper(); s.succeed(http.MethodPut, path, body) }
func (s *site) delete(path string)    { s.t.Helper(); s.succeed(http.MethodDelete, path, "") }

func get[T any](s *site, path string) (value T) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.succeed(http.MethodGet, path, "")), &value))
	return value
}

// shovel sets the shovel named s. The rest is keys and values in JSON.
func (s *site) shovel(from, to, rest string) {
	s.t.Helper()
	s.put("/parameters/shovel/$v/s", fmt.Sprintf(`{"value":{"src-uri":%q,"dest-uri":%q,%s}}`, from, to, rest))
}

const inToOut = `"src-queue":"in","dest-queue":"out"`

// linkStatus has the fields of shovels and of federation links.
type linkStatus struct {
	Name, State, Reason         string
	ID, Node, Status, Error     string
	Upstream, URI               string
	Forwarded, Pending, Refused int
}

// awaitLinks waits until there are so many in a list, and each passes a test.
func (s *site) awaitLinks(list string, count int, test func(linkStatus) bool) (all []linkStatus) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		all = get[[]linkStatus](s, "/"+list+"/$v")
		passed := 0
		for _, l := range all {
			if test(l) {
				passed++
			}
		}
		if passed != count || len(all) != count {
			return fmt.Errorf("the %s are %+v", list, all)
		}
		return nil
	})
	return all
}

func running(l linkStatus) bool { return l.State == "running" || l.Status == "running" }

func failing(part string) func(linkStatus) bool {
	return func(l linkStatus) bool { return strings.Contains(l.Reason+l.Error, part) }
}

func (s *site) channel() *amqp.Channel {
	s.t.Helper()
	connection, err := amqp.Dial(s.uri())
	must(s.t, err)
	s.t.Cleanup(func() { _ = connection.Close() })
	ch, err := connection.Channel()
	must(s.t, err)
	return ch
}

func (s *site) declare(queue string, arguments amqp.Table) {
	s.t.Helper()
	_, err := s.channel().QueueDeclare(queue, true, false, false, false, arguments)
	must(s.t, err)
}

// bind declares a queue and binds it.
func (s *site) bind(queue, exchange, key string) {
	s.t.Helper()
	s.declare(queue, nil)
	must(s.t, s.channel().QueueBind(queue, key, exchange, false, nil))
}

// publish sends persistent messages, and waits for their confirms.
func (s *site) publish(exchange, key string, messages ...amqp.Publishing) {
	s.t.Helper()
	ch := s.channel()
	must(s.t, ch.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		m.DeliveryMode = amqp.Persistent
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
		must(s.t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		expect.Equal(s.t, "confirmed", confirm.Wait(), true)
	}
}

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

// numbered returns messages whose bodies count from first, padded to a size.
func numbered(first, count, size int) (messages []amqp.Publishing) {
	for i := range count {
		messages = append(messages, text(fmt.Sprintf("%-*d", size, first+i)))
	}
	return messages
}

func numberOf(t testing.TB, d amqp.Delivery) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(string(d.Body)))
	must(t, err)
	return n
}

func (s *site) consume(queue string) <-chan amqp.Delivery {
	s.t.Helper()
	deliveries, err := s.channel().Consume(queue, "", true, false, false, false, nil)
	must(s.t, err)
	return deliveries
}

// wantInOrder wants the numbers below count, each once.
func wantInOrder(t testing.TB, from <-chan amqp.Delivery, count int) {
	t.Helper()
	for want := range count {
		expect.Equal(t, "the next message", numberOf(t, expect.Receive(t, from)), want)
	}
}

// wantAtLeastOnce allows repeats, but no gap.
func wantAtLeastOnce(t testing.TB, from <-chan amqp.Delivery, count int) {
	t.Helper()
	for next := 0; next < count; {
		switch n := numberOf(t, expect.Receive(t, from)); {
		case n == next:
			next++
		case n > next:
			t.Fatalf("message %d came before %d", n, next)
		}
	}
}

// awaitReady waits until a queue exists and has so many messages ready.
func (s *site) awaitReady(queue string, want int) {
	s.t.Helper()
	s.awaitQueue(queue, func(q amqp.Queue) bool { return q.Messages == want })
}

func (s *site) awaitQueue(queue string, test func(amqp.Queue) bool) {
	s.t.Helper()
	connection, err := amqp.Dial(s.uri())
	must(s.t, err)
	defer connection.Close()
	harness.Eventually(s.t, func() error {
		ch, err := connection.Channel()
		must(s.t, err)
		defer ch.Close()
		q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
		if err == nil && !test(q) {
			return fmt.Errorf("the queue is %+v", q)
		}
		return err
	})
}

// awaitText waits until the API's answer has, or lacks, a text.
func (s *site) awaitText(path, part string, present bool) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if _, answer := s.request(http.MethodGet, path, ""); strings.Contains(answer, part) != present {
			return fmt.Errorf("%s has %q: %v; it is %s", path, part, !present, answer)
		}
		return nil
	})
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// A relay stands between a link and a broker. Once a budget of bytes has passed
// it passes no more, and tells the test, which can then do its damage in
// mid-transfer however fast the brokers are.
type relay struct {
	addr    string
	stalled chan struct{}

	mu      sync.Mutex // guards the rest
	budget  int
	sockets []net.Conn
	resumed chan struct{}
}

func newRelay(t testing.TB, to string, budget int) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{addr: listener.Addr().String(), stalled: make(chan struct{}, 1), budget: budget, resumed: make(chan struct{})}
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			near, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				r.cut(unlimited)
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			r.mu.Lock()
			r.sockets = append(r.sockets, near, far)
			r.mu.Unlock()
			workers.Go(func() { r.pass(near, far) })
			workers.Go(func() { r.pass(far, near) })
		}
	})
	t.Cleanup(func() { _ = listener.Close(); workers.Wait() })
	return r
}

func (r *relay) pass(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		r.mu.Lock()
		spent, last, resumed := r.budget < n, r.budget >= 0 && r.budget < n, r.resumed
		r.budget -= n
		r.mu.Unlock()
		if last {
			r.stalled <- struct{}{}
		}
		if spent {
			<-resumed // after a cut, the write fails
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

const unlimited = 1 << 30

func (r *relay) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.resumed)
	r.budget, r.resumed = unlimited, make(chan struct{})
}

// cut drops all connections, and gives later ones a new budget.
func (r *relay) cut(budget int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, socket := range r.sockets {
		_ = socket.Close()
	}
	close(r.resumed)
	r.sockets, r.budget, r.resumed = nil, budget, make(chan struct{})
}
