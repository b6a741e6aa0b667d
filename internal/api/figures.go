package api

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/kancilmq/kancil/internal/stats"
)

// A span is how much of a figure's past a client wants. The zero span is none.
type span struct{ age, step time.Duration }

// history has a span for each kind of figure.
type history struct{ lengths, messages, data span }

// trim leaves of a reading's past what the client wants, so that little goes to another node.
func (h history) trim(r stats.Reading) stats.Reading {
	return r.Recent(max(h.lengths.age, h.messages.age, h.data.age))
}

const samplesMax = 500

var historyParameters = slices.Concat(
	spanParameters("lengths", "queue lengths"), spanParameters("msg_rates", "message counts"), spanParameters("data_rates", "byte counts"))

func spanParameters(kind, what string) []queryParameter {
	return []queryParameter{
		{kind + "_age", "integer", "Adds samples of " + what + " for so many seconds back, as far as they are kept."},
		{kind + "_incr", "integer", "The seconds between those samples."},
	}
}

func parseHistory(query url.Values) (h history, err error) {
	for kind, s := range map[string]*span{"lengths": &h.lengths, "msg_rates": &h.messages, "data_rates": &h.data} {
		age, err := intParameter(query, kind+"_age", 0)
		if err != nil {
			return h, err
		}
		step, err := intParameter(query, kind+"_incr", 0)
		switch {
		case err != nil:
			return h, err
		case age <= 0 || step <= 0:
		case age/step > samplesMax:
			return h, &failure{http.StatusBadRequest, "invalid_range_parameters",
				fmt.Sprintf("%s_age may be at most %d times %[1]s_incr", kind, samplesMax)}
		default:
			const secondsMax = 1 << 30 // so that a Duration holds it
			*s = span{time.Duration(min(age, secondsMax)) * time.Second, time.Duration(min(step, secondsMax)) * time.Second}
		}
	}
	return h, nil
}

// details accompany a figure.
type details struct {
	Rate    float64  `json:"rate" doc:"The change a second, over the last five to ten seconds."`
	Samples []sample `json:"samples,omitempty" doc:"The latest first."`
	Avg     *float64 `json:"avg,omitempty" doc:"The mean of the samples."`
	AvgRate *float64 `json:"avg_rate,omitempty" doc:"The change a second from the earliest sample to the latest."`
}

type sample struct {
	Sample    int64 `json:"sample"`
	Timestamp int64 `json:"timestamp" doc:"Unix milliseconds."`
}

// readings are shown as their sum, and so are the figures that a method is given.
type readings []stats.Reading

func (rs readings) count(figures ...stats.Figure) (sum int64) {
	for i := range rs {
		for _, f := range figures {
			sum += rs[i].Values[f]
		}
	}
	return sum
}

func (rs readings) rate(figures ...stats.Figure) (sum float64) {
	for i := range rs {
		for _, f := range figures {
			sum += rs[i].Rate(f)
		}
	}
	return sum
}

func (rs readings) figure(past span, figures ...stats.Figure) (int64, details) {
	d := details{Rate: rs.rate(figures...)}
	if past.age > 0 && len(rs) > 0 {
		d.Samples = rs.samples(past, figures)
		var sum float64
		for _, s := range d.Samples {
			sum += float64(s.Sample)
		}
		latest, earliest := d.Samples[0], d.Samples[len(d.Samples)-1]
		d.Avg = new(sum / float64(len(d.Samples)))
		d.AvgRate = new(float64(latest.Sample-earliest.Sample) * 1000 / float64(max(latest.Timestamp-earliest.Timestamp, 1)))
	}
	return rs.count(figures...), d
}

// samples go as far back as all the readings do.
func (rs readings) samples(past span, figures []stats.Figure) (sums []sample) {
	for i := range rs {
		for _, f := range figures {
			points := rs[i].History(f, past.age, past.step)
			if sums == nil {
				sums = each(points, func(p stats.Point) sample { return sample{Timestamp: p.UnixMilli} })
			}
			sums = sums[:min(len(sums), len(points))]
			for j := range sums {
				sums[j].Sample += points[j].Value
			}
		}
	}
	return sums
}

// The figures that the API shows as one.
var (
	allMessages   = []stats.Figure{stats.Ready, stats.Unacked, stats.Waiting}
	allDeliveries = []stats.Figure{stats.Deliver, stats.DeliverNoAck, stats.Get, stats.GetNoAck}
)

type lengths struct {
	Messages       int64   `json:"messages" doc:"Ready, unacknowledged and delayed."`
	MessagesRate   details `json:"messages_details"`
	Ready          int64   `json:"messages_ready"`
	ReadyRate      details `json:"messages_ready_details"`
	Unacked        int64   `json:"messages_unacknowledged"`
	UnackedRate    details `json:"messages_unacknowledged_details"`
	Delayed        int64   `json:"messages_delayed" doc:"Waiting for a delay or a retry."`
	DelayedDetails details `json:"messages_delayed_details"`
}

func (rs readings) lengths(h history) (l lengths) {
	l.Messages, l.MessagesRate = rs.figure(h.lengths, allMessages...)
	l.Ready, l.ReadyRate = rs.figure(h.lengths, stats.Ready)
	l.Unacked, l.UnackedRate = rs.figure(h.lengths, stats.Unacked)
	l.Delayed, l.DelayedDetails = rs.figure(h.lengths, stats.Waiting)
	return l
}

type deliveryStats struct {
	DeliverGet       int64   `json:"deliver_get" doc:"The sum of deliver, deliver_no_ack, get and get_no_ack."`
	DeliverGetRate   details `json:"deliver_get_details"`
	Deliver          int64   `json:"deliver"`
	DeliverRate      details `json:"deliver_details"`
	DeliverNoAck     int64   `json:"deliver_no_ack"`
	DeliverNoAckRate details `json:"deliver_no_ack_details"`
	Get              int64   `json:"get"`
	GetRate          details `json:"get_details"`
	GetNoAck         int64   `json:"get_no_ack"`
	GetNoAckRate     details `json:"get_no_ack_details"`
	GetEmpty         int64   `json:"get_empty"`
	GetEmptyRate     details `json:"get_empty_details"`
	Redeliver        int64   `json:"redeliver"`
	RedeliverRate    details `json:"redeliver_details"`
	Ack              int64   `json:"ack"`
	AckRate          details `json:"ack_details"`
}

func (rs readings) deliveryStats(h history) (s deliveryStats) {
	s.DeliverGet, s.DeliverGetRate = rs.figure(h.messages, allDeliveries...)
	s.Deliver, s.DeliverRate = rs.figure(h.messages, stats.Deliver)
	s.DeliverNoAck, s.DeliverNoAckRate = rs.figure(h.messages, stats.DeliverNoAck)
	s.Get, s.GetRate = rs.figure(h.messages, stats.Get)
	s.GetNoAck, s.GetNoAckRate = rs.figure(h.messages, stats.GetNoAck)
	s.GetEmpty, s.GetEmptyRate = rs.figure(h.messages, stats.GetEmpty)
	s.Redeliver, s.RedeliverRate = rs.figure(h.messages, stats.Redeliver)
	s.Ack, s.AckRate = rs.figure(h.messages, stats.Ack)
	return s
}

// messageStats count what clients did.
type messageStats struct {
	Publish      int64   `json:"publish"`
	PublishRate  details `json:"publish_details"`
	Confirm      int64   `json:"confirm"`
	ConfirmRate  details `json:"confirm_details"`
	Returned     int64   `json:"return_unroutable"`
	ReturnedRate details `json:"return_unroutable_details"`
	Dropped      int64   `json:"drop_unroutable"`
	DroppedRate  details `json:"drop_unroutable_details"`
	deliveryStats
}

func (rs readings) messageStats(h history) messageStats {
	s := messageStats{deliveryStats: rs.deliveryStats(h)}
	s.Publish, s.PublishRate = rs.figure(h.messages, stats.Publish)
	s.Confirm, s.ConfirmRate = rs.figure(h.messages, stats.Confirm)
	s.Returned, s.ReturnedRate = rs.figure(h.messages, stats.ReturnUnroutable)
	s.Dropped, s.DroppedRate = rs.figure(h.messages, stats.DropUnroutable)
	return s
}

type traffic struct {
	Received     int64   `json:"recv_oct" doc:"Bytes from clients."`
	ReceivedRate details `json:"recv_oct_details"`
	Sent         int64   `json:"send_oct" doc:"Bytes to clients."`
	SentRate     details `json:"send_oct_details"`
}

func (rs readings) traffic(h history) (t traffic) {
	t.Received, t.ReceivedRate = rs.figure(h.data, stats.BytesIn)
	t.Sent, t.SentRate = rs.figure(h.data, stats.BytesOut)
	return t
}
