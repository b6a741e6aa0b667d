package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// publishReport is the fate of each line that was sent.
type publishReport struct {
	confirmed   int
	lastLine    int
	unroutable  lineSet
	refused     lineSet
	unconfirmed lineSet

	returned        map[fingerprint]int // returns not yet matched to a line
	firstUnroutable fingerprint

	stoppedEarly bool  // some of the input may not have been sent
	cause        error // why, if the lines above do not say it
}

func (r *publishReport) add(s sent, acked, channelClosed bool) {
	r.lastLine = s.line
	switch {
	case r.returned[s.fingerprint] > 0:
		if r.returned[s.fingerprint]--; r.returned[s.fingerprint] == 0 {
			delete(r.returned, s.fingerprint)
		}
		if len(r.unroutable) == 0 {
			r.firstUnroutable = s.fingerprint
		}
		r.unroutable.add(s.line)
	case acked:
		r.confirmed++
	case channelClosed:
		r.unconfirmed.add(s.line)
	default:
		r.refused.add(s.line)
	}
}

// err returns nil if the whole input was routed and confirmed.
func (r *publishReport) err() error {
	var problems []string
	if r.cause != nil {
		problems = append(problems, r.cause.Error())
	}
	if to := r.firstUnroutable; len(r.unroutable) > 0 && to.exchange == "" {
		problems = append(problems, fmt.Sprintf("unroutable: %s; queue %q does not exist (--queue with --declare creates it)",
			r.unroutable, to.routingKey))
	} else if len(r.unroutable) > 0 {
		problems = append(problems, fmt.Sprintf("unroutable: %s; exchange %q has no queue for routing key %q (--mandatory=false drops such messages)",
			r.unroutable, to.exchange, to.routingKey))
	}
	if len(r.returned) > 0 {
		problems = append(problems, "unroutable: messages that the broker returned changed, so their lines are unknown")
	}
	if len(r.refused) > 0 {
		problems = append(problems, fmt.Sprintf("refused by the broker: %s; the queue may be full", r.refused))
	}
	if len(r.unconfirmed) > 0 {
		problems = append(problems, fmt.Sprintf("unconfirmed, so perhaps not stored: %s", r.unconfirmed))
	}
	if len(problems) == 0 {
		return nil
	}
	summary := fmt.Sprintf("%d published and confirmed", r.confirmed)
	if r.stoppedEarly && r.lastLine > 0 {
		summary += fmt.Sprintf("; nothing after line %d was sent", r.lastLine)
	}
	return errors.New(strings.Join(append(problems, summary), "\n  "))
}

// lineSet is ascending line numbers, as ranges.
type lineSet []struct{ first, last int }

func (s *lineSet) add(line int) {
	if n := len(*s); n > 0 && (*s)[n-1].last == line-1 {
		(*s)[n-1].last = line
		return
	}
	*s = append(*s, struct{ first, last int }{line, line})
}

// String reads "line 3" or "lines 3, 5-9".
func (s lineSet) String() string {
	ranges := make([]string, len(s))
	for i, r := range s {
		ranges[i] = strconv.Itoa(r.first)
		if r.last > r.first {
			ranges[i] += "-" + strconv.Itoa(r.last)
		}
	}
	if len(s) == 1 && s[0].first == s[0].last {
		return "line " + ranges[0]
	}
	return "lines " + strings.Join(ranges, ", ")
}
