package migrate

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/transfer"
)

// statisticsLag is two of the periods in which RabbitMQ renews a quorum queue's figures.
const statisticsLag = 11 * time.Second

var errUnplanned = errors.New("it was declared after the plan was made; run it again")

// A Result is what became of one queue, or of an exchange that holds delayed messages.
type Result struct {
	VHost, Name      string
	Stream, Exchange bool
	Moved            int64 // confirmed by the target

	// The rest is of the source.
	Ready     int64
	Held      int64 // delivered, and not acknowledged
	Delayed   int64 // until they are due, or their dead-letter queue takes them
	Consumers int
	Err       error
}

// Left returns how many messages are still at the source.
func (r Result) Left() int64 { return r.Ready + r.Held + r.Delayed }

// results looks at all that the source has now, so that no message stays there unmentioned.
func (m *migration) results(ctx context.Context) (results []Result, err error) {
	const perQueue = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout+statisticsLag+time.Duration(len(m.queues))*perQueue)
	defer cancel()
	all, unknown := m.finalFigures(ctx)
	figures := map[*queue]queueFigures{}
	var unplanned []Result
	for _, f := range all {
		if q := m.queue(f.VHost, string(f.Name)); q != nil && !q.stream {
			figures[q] = f
		} else if r := f.result(); q == nil && m.covers(f.VHost) && !f.Exclusive && r.Left() > 0 {
			r.Err = errUnplanned
			unplanned = append(unplanned, r)
		}
	}
	for _, queues := range m.vhosts {
		uncounted := cmp.Or(m.survey(ctx, queues), unknown)
		for _, q := range queues {
			r := figures[q].result()
			r.VHost, r.Name, r.Stream, r.Moved = q.vhost, q.name, q.stream, q.counters.Forwarded.Load()
			r.Ready, r.Consumers, r.Err = q.left, q.consumers, cmp.Or(q.err, uncounted)
			results = append(results, r)
		}
	}
	delays, err := m.delayingExchanges(ctx)
	return slices.Concat(results, unplanned, delays), cmp.Or(unknown, err)
}

func (f queueFigures) result() Result {
	return Result{VHost: f.VHost, Name: string(f.Name), Ready: f.Ready, Held: f.Unacked, Delayed: f.Delayed + f.Letters}
}

// finalFigures has RabbitMQ ask its queues and not its statistics. Those of quorum
// queues lag even so, and may count as held what has just been moved.
func (m *migration) finalFigures(ctx context.Context) ([]queueFigures, error) {
	if m.from.isKancil() {
		return m.from.queueFigures(ctx)
	}
	request := api.Request{Method: http.MethodGet, Path: api.Path{"queues"}, Query: url.Values{"disable_stats": {"true"}, "enable_queue_totals": {"true"}}}
	inDoubt := func(f queueFigures) bool {
		q := m.queue(f.VHost, string(f.Name))
		return q != nil && !q.stream && (f.Unacked > 0 || q.consumers > 0)
	}
	for began := time.Now(); ; {
		all, err := api.Fetch[[]queueFigures](ctx, m.from.api, request)
		if err != nil || !slices.ContainsFunc(all, inDoubt) || time.Since(began) > statisticsLag {
			return all, err
		}
		_ = transfer.Sleep(ctx, time.Second) // the next request fails at once
	}
}

// delayingExchanges returns those of the source that hold messages.
func (p *Plan) delayingExchanges(ctx context.Context) (results []Result, err error) {
	type figures struct {
		VHost   string
		Name    amqpjson.Text
		Delayed int64 `json:"messages_delayed"`
	}
	all, err := api.Get[[]figures](ctx, p.from.api, api.Path{"exchanges"}, "vhost", "name", "messages_delayed")
	for _, f := range all {
		if f.Delayed > 0 && p.covers(f.VHost) {
			results = append(results, Result{VHost: f.VHost, Name: string(f.Name), Exchange: true, Delayed: f.Delayed})
		}
	}
	return results, err
}
