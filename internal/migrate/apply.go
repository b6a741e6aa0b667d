package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/kancilmq/kancil/internal/client"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/transfer"
	"github.com/kancilmq/kancil/internal/wire"
)

const (
	// workers is how many queues move at once.
	workers = 4
	// roundPause is between the looks at all queues while following.
	roundPause = 500 * time.Millisecond
	// finishTimeout bounds each step that follows an interruption.
	finishTimeout = 30 * time.Second
)

// Options are those of a run.
type Options struct {
	// Follow keeps moving what arrives until the context ends, and then looks once more.
	Follow bool
	// Notify hears what an operator should know meanwhile, from any goroutine.
	Notify func(text string)
}

// ErrInterrupted means that the context ended before every queue had had its turn.
var ErrInterrupted = errors.New("interrupted; what has not moved is still at the source, so run it again")

// A migration is a run of a plan.
type migration struct {
	*Plan
	Options
	vhosts [][]*queue
}

// Apply carries out the plan, once. There are results unless it failed before moving anything.
func (p *Plan) Apply(ctx context.Context, options Options) (results []Result, err error) {
	m := &migration{Plan: p, Options: options}
	for i, q := range p.queues {
		if i == 0 || q.vhost != p.queues[i-1].vhost {
			m.vhosts = append(m.vhosts, nil)
		}
		m.vhosts[len(m.vhosts)-1] = append(m.vhosts[len(m.vhosts)-1], q)
	}
	body, _ := json.Marshal(p.definitions) // it was JSON before
	if _, err := p.to.api.Do(ctx, api.Request{Method: http.MethodPost, Path: api.Path{"definitions"}, Body: body}); err != nil {
		return nil, fmt.Errorf("the target did not take the definitions, so no message was moved: %w", err)
	}
	m.Notify("copied the definitions")

	loans, err := m.borrowRights(ctx)
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		for _, giveBack := range loans {
			err = errors.Join(err, giveBack(ctx))
		}
	}()
	if err == nil {
		err = m.checkApart(ctx)
	}
	if err != nil {
		return nil, err
	}
	err = m.moveAll(ctx)
	results, uncounted := m.results(ctx)
	if uncounted != nil {
		err = errors.Join(err, fmt.Errorf("counting what is left at the source: %w", uncounted))
	}
	return results, err
}

// borrowRights returns what gives them back, also after an error.
func (m *migration) borrowRights(ctx context.Context) (loans []func(context.Context) error, err error) {
	for _, queues := range m.vhosts {
		for _, b := range []*broker{m.from, m.to} {
			giveBack, err := b.borrow(ctx, queues[0].vhost)
			if giveBack != nil {
				loans = append(loans, giveBack)
			}
			if err != nil {
				return loans, fmt.Errorf("%s: giving user %q rights in vhost %q: %w", b.flag, b.user, queues[0].vhost, err)
			}
		}
	}
	return loans, nil
}

func (m *migration) checkApart(ctx context.Context) (err error) {
	for _, queues := range m.vhosts {
		if err = m.from.checkApart(ctx, m.to, queues[0].vhost); err == nil {
			err = m.to.checkApart(ctx, m.from, queues[0].vhost)
		}
		if !errors.Is(err, errNoProbe) {
			break
		}
	}
	return err
}

func (m *migration) moveAll(ctx context.Context) error {
	if err := m.round(ctx); ctx.Err() != nil {
		return ErrInterrupted
	} else if err != nil || !m.Follow {
		return err
	}
	m.Notify("caught up, and following; once the source has no more clients, interrupt this to finish")
	for transfer.Sleep(ctx, roundPause) == nil {
		if err := m.round(ctx); err != nil && ctx.Err() == nil {
			m.Notify(err.Error())
		}
	}
	m.Notify("moving what is left; a second interrupt exits at once")
	return m.round(context.WithoutCancel(ctx))
}

// round moves what each queue has when its turn comes.
func (m *migration) round(ctx context.Context) (err error) {
	turns := make(chan *queue)
	var movers sync.WaitGroup
	for range workers {
		movers.Go(func() {
			for q := range turns {
				m.take(ctx, q)
			}
		})
	}
	for _, queues := range m.vhosts {
		err = errors.Join(err, m.persist(ctx, nil, func() error { return m.survey(ctx, queues) }))
	}
	for _, q := range m.queues {
		if err == nil && ctx.Err() == nil && !q.gone && (q.left > 0 || q.stream) && (q.err == nil || q.mayRecover) {
			turns <- q
		}
	}
	close(turns)
	movers.Wait()
	return err
}

// survey counts the messages of a vhost's queues at the source.
func (m *migration) survey(ctx context.Context, queues []*queue) error {
	err := m.from.visit(ctx, queues[0].vhost, func(c *client.Conn) error {
		for _, q := range queues {
			state, err := c.InspectQueue(q.name)
			// RabbitMQ says the same of a queue whose node is down, which its API still has.
			if q.gone = client.Refused(err, wire.NotFound) && api.NotFound(m.from.api.Call(ctx, http.MethodGet, api.Path{"queues", q.vhost, q.name})); err != nil && !q.gone {
				return err
			}
			if q.consumers = int(state.ConsumerCount); !q.stream {
				q.left = int64(state.MessageCount)
				q.expected.Store(q.counters.Forwarded.Load() + q.left)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("counting the messages in vhost %q at the source: %w", queues[0].vhost, err)
	}
	return nil
}

// Progress returns how many messages have moved, and about how many are to move
// in all. It may be called during Apply.
func (p *Plan) Progress() (moved, total int64) {
	for _, q := range p.queues {
		n := q.counters.Forwarded.Load()
		moved, total = moved+n, total+max(n, q.expected.Load())
	}
	return moved, total
}
