//go:build clients

package console

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// A site is the node that the browser talks to, as a test sets it up and checks it.
type site struct {
	t testing.TB
	*harness.Broker
	prefix string
	others []*harness.Broker // in its cluster; clients connect to the first
}

func startNode(t testing.TB, config ...string) site {
	t.Helper()
	return site{t: t, Broker: harness.StartProcess(t, config...)}
}

func startCluster(t testing.TB, config ...string) site {
	t.Helper()
	nodes := harness.StartCluster(t, 3, append(config, "cluster.shards = 2")...).Nodes
	return site{t: t, Broker: nodes[2], others: nodes[:2]}
}

var deployments = []struct {
	name  string
	start func(testing.TB, ...string) site
}{
	{"one node", startNode},
	{"three nodes", startCluster},
}

// everywhere runs a test on each deployment, with guest logged in.
func everywhere(t *testing.T, test func(*testing.T, site, *browser)) {
	t.Parallel()
	for _, d := range deployments {
		t.Run(d.name, func(t *testing.T) {
			s := d.start(t)
			test(t, s, s.console())
		})
	}
}

func (s site) url() string { return "http://" + s.HTTPAddr + s.prefix + "/" }

func (s site) console() *browser {
	s.t.Helper()
	b := open(s.t, s.url())
	b.logIn("guest", "guest")
	return b
}

// path makes one of names.
func path(names ...string) string {
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = url.PathEscape(name)
	}
	return strings.Join(escaped, "/")
}

// try sends a request such as "PUT queues/%2F/q" to the API, as guest.
func (s site) try(request, body string) (status int, answer string) {
	s.t.Helper()
	method, route, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url()+"api/"+route, strings.NewReader(body))
	expect.Must(s.t, err)
	r.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(r)
	expect.Must(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	expect.Must(s.t, err)
	return response.StatusCode, string(data)
}

func (s site) do(request, body string) {
	s.t.Helper()
	if status, answer := s.try(request, body); status >= http.StatusMultipleChoices {
		s.t.Fatalf("%s: %d %s", request, status, answer)
	}
}

// has waits until the answer from a route holds some texts.
func (s site) has(route string, texts ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		_, answer := s.try("GET "+route, "")
		for _, text := range texts {
			if !strings.Contains(answer, text) {
				return fmt.Errorf("%s lacks %s: %s", route, text, answer)
			}
		}
		return nil
	})
}

func (s site) lacks(route string) {
	s.t.Helper()
	status, _ := s.try("GET "+route, "")
	expect.Equal(s.t, "the status of "+route, status, http.StatusNotFound)
}

// entries returns a JSON array with an entry for each number in a range.
func entries(from, to int, format string) string {
	var all []string
	for i := from; i < to; i++ {
		all = append(all, fmt.Sprintf(format, i))
	}
	return "[" + strings.Join(all, ",") + "]"
}

func (s site) declareQueues(from, to int) {
	s.t.Helper()
	s.do("POST definitions/%2F", `{"queues":`+entries(from, to, `{"name":"q.%d","durable":true}`)+`}`)
}

// A client is a channel with confirms.
type client struct {
	t testing.TB
	*amqp.Channel
}

func (s site) connect(name string) client {
	s.t.Helper()
	node := s.Broker
	if len(s.others) > 0 {
		node = s.others[0]
	}
	connection, err := amqp.DialConfig(node.URI(), amqp.Config{Properties: amqp.Table{"connection_name": name}})
	expect.Must(s.t, err)
	s.t.Cleanup(func() { _ = connection.Close() }) // the test may have closed it
	channel, err := connection.Channel()
	expect.Must(s.t, err)
	expect.Must(s.t, channel.Confirm(false))
	return client{s.t, channel}
}

func (c client) send(exchange, key string, m amqp.Publishing) {
	c.t.Helper()
	confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, m)
	expect.Must(c.t, err)
	expect.Equal(c.t, "confirmed", confirm.Wait(), true)
}

func (c client) publish(exchange, key string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.send(exchange, key, amqp.Publishing{Body: []byte(body)})
	}
}

func (c client) consume(queue string, prefetch int) <-chan amqp.Delivery {
	c.t.Helper()
	expect.Must(c.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, queue+"-worker", false, false, false, false, nil)
	expect.Must(c.t, err)
	return deliveries
}

// reject rejects a queue's first messages, with no requeue.
func (c client) reject(queue string, count int) {
	c.t.Helper()
	for range count {
		d, found, err := c.Get(queue, false)
		expect.Must(c.t, err)
		expect.Equal(c.t, "found a message", found, true)
		expect.Must(c.t, d.Reject(false))
	}
}
