package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/ctl/api"
	"github.com/kancilmq/kancil/internal/settings"
)

// A Plan is what a migration will do. Close it afterwards.
type Plan struct {
	from, to    *broker
	only        []string // the vhosts, if it is not for all
	definitions definitions
	queues      []*queue // by vhost and name
	losses      findings // what will not work
	changes     findings // what will behave differently

	held, delayed int64 // messages that cannot move now
}

func (p *Plan) covers(vhost string) bool { return len(p.only) == 0 || slices.Contains(p.only, vhost) }

// findings are remarks, each with the things that it is about.
type findings []finding

type finding struct {
	text     string
	subjects []string
}

func (all *findings) add(text string, subjects ...string) {
	i := slices.IndexFunc(*all, func(f finding) bool { return f.text == text })
	if i < 0 {
		i, *all = len(*all), append(*all, finding{text: text})
	}
	(*all)[i].subjects = append((*all)[i].subjects, subjects...)
}

// NewPlan looks at both brokers. With vhosts, it is for those alone.
func NewPlan(ctx context.Context, from, to Address, vhosts []string) (*Plan, error) {
	p := &Plan{only: vhosts}
	var err error
	if p.from, err = connect(ctx, "--from", from); err != nil {
		return nil, err
	}
	if p.to, err = connect(ctx, "--to", to); err != nil {
		p.from.close()
		return nil, err
	}
	if err := p.make(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close closes the connections to the APIs.
func (p *Plan) Close() {
	p.from.close()
	p.to.close()
}

func (p *Plan) make(ctx context.Context) (err error) {
	if p.from.uri.String() == p.to.uri.String() {
		return fmt.Errorf("both brokers seem to be at %s; if their AMQP ports are elsewhere, give those with --from-amqp and --to-amqp", p.to.uri)
	}
	if p.definitions, err = p.from.definitions(ctx); err != nil {
		return err
	}
	if len(p.only) > 0 {
		if err := p.definitions.narrow(p.only); err != nil {
			return err
		}
	}
	s := screening{Plan: p, leftOut: map[string]bool{}}
	if s.present, err = p.to.definitions(ctx); err != nil {
		return err
	}
	if s.plugins, err = p.to.plugins(ctx); err != nil {
		return err
	}
	p.listQueues()
	s.screen()
	return errors.Join(s.compareServices(ctx), p.countMessages(ctx))
}

func labelOf(e entry) settings.Label {
	if v, stated := e.table("arguments").Get(settings.QueueType); stated {
		return settings.Label(v.Data)
	}
	return settings.Label(e.text("type"))
}

func (p *Plan) listQueues() {
	for _, e := range p.definitions["queues"] {
		p.queues = append(p.queues, &queue{vhost: e.text("vhost"), name: string(field[amqpjson.Text](e, "name")),
			stream: labelOf(e) == settings.Stream, autoDelete: field[bool](e, "auto_delete")})
	}
	slices.SortFunc(p.queues, func(a, b *queue) int { return slices.Compare([]string{a.vhost, a.name}, []string{b.vhost, b.name}) })
}

func (p *Plan) queue(vhost, name string) *queue {
	i, found := slices.BinarySearchFunc(p.queues, []string{vhost, name}, func(q *queue, key []string) int {
		return slices.Compare([]string{q.vhost, q.name}, key)
	})
	if !found {
		return nil
	}
	return p.queues[i]
}

type queueFigures struct {
	VHost, State string
	Name         amqpjson.Text
	Exclusive    bool
	Consumers    int
	Ready        int64 `json:"messages_ready"`
	Unacked      int64 `json:"messages_unacknowledged"`
	Delayed      int64 `json:"messages_delayed"`
	Letters      int64 `json:"messages_dlx"`
}

func (b *broker) queueFigures(ctx context.Context) ([]queueFigures, error) {
	return api.Get[[]queueFigures](ctx, b.api, api.Path{"queues"},
		"vhost", "name", "state", "exclusive", "consumers", "messages_ready", "messages_unacknowledged", "messages_delayed", "messages_dlx")
}

// countMessages takes the API's figures, which in RabbitMQ lag by some seconds.
func (p *Plan) countMessages(ctx context.Context) error {
	all, err := p.from.queueFigures(ctx)
	if err != nil {
		return err
	}
	for _, f := range all {
		q, place := p.queue(f.VHost, string(f.Name)), placeOf(f.VHost, string(f.Name))
		if f.Exclusive && p.covers(f.VHost) {
			p.losses.add("Exclusive queues belong to their connections, and stay with their messages", place)
		}
		if q == nil {
			continue
		}
		if q.expected.Store(f.Ready); !q.stream {
			p.held, p.delayed = p.held+f.Unacked, p.delayed+f.Delayed+f.Letters
		}
		if f.Consumers > 0 && !q.stream {
			p.changes.add("Consumers at the source compete for the messages, and keep what they have not acknowledged", place)
		}
		if f.Delayed+f.Letters > 0 {
			p.losses.add("Messages that wait for a delay, a retry or their dead-letter queue move only once they are ready; use --follow", place)
		}
		if f.State == "paused" && f.Ready > 0 && !q.stream {
			p.losses.add("A paused queue delivers nothing; resume it first", place)
			q.err = errors.New("it is paused")
		}
	}
	exchanges, err := p.delayingExchanges(ctx)
	for _, x := range exchanges {
		p.delayed += x.Delayed
	}
	return err
}

// Lines returns the plan as text.
func (p *Plan) Lines() []string {
	var counts []string
	for _, section := range sections {
		if n := len(p.definitions[section]); n > 0 {
			counts = append(counts, fmt.Sprintf("%s %d", strings.ReplaceAll(section, "_", " "), n))
		}
	}
	var queued, streamed int64
	for _, q := range p.queues {
		if q.stream {
			streamed += q.expected.Load()
		} else {
			queued += q.expected.Load()
		}
	}
	lines := []string{
		"From " + p.from.String(), "To   " + p.to.String(), "",
		"Definitions to copy: " + strings.Join(counts, ", "),
		fmt.Sprintf("Messages, by the source's last statistics: %d to move from queues, %d to copy from streams", queued, streamed),
		fmt.Sprintf("Not moved: messages that consumers hold unacknowledged (now %d), and delayed ones until they are due (now %d).", p.held, p.delayed),
		fmt.Sprintf("While it runs, %q at the source and %q at the target have every right in the vhosts with queues.", p.from.user, p.to.user),
	}
	return slices.Concat(lines, p.losses.lines("Will not work"), p.changes.lines("Will be different"))
}

func (all findings) lines(heading string) (lines []string) {
	if len(all) == 0 {
		return []string{"", heading + ": nothing was found."}
	}
	lines = []string{"", heading + ":"}
	for _, f := range all {
		const shownMax = 10
		shown := strings.Join(f.subjects[:min(len(f.subjects), shownMax)], ", ")
		if more := len(f.subjects) - shownMax; more > 0 {
			shown += fmt.Sprintf(" and %d more", more)
		}
		if lines = append(lines, "- "+f.text+"."); shown != "" {
			lines = append(lines, "    "+shown)
		}
	}
	return lines
}
