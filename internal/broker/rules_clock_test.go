package broker

// A moment is a time in milliseconds, and how much later than that the broker
// may act on it. The zero value is never.
type moment struct{ at, late int64 }

const (
	// grainMillis is how late one timer may be: well within the 100 ms promised.
	grainMillis = 20
	// periodMillis covers work that the broker does once a second.
	periodMillis = 1100
)

func (t moment) plus(millis int64) moment { return moment{t.at + millis, t.late + grainMillis} }

func earlier(a, b moment) moment {
	if a.at == 0 || b.at != 0 && b.at < a.at {
		return b
	}
	return a
}

// passed reports whether a moment has come.
func (m *rulesModel) passed(t moment) bool {
	switch t.at {
	case 0:
		return false
	case m.now.at:
		m.now.late = max(m.now.late, t.late)
	default:
		m.undecidedIf(t.at+t.late >= m.now.at && t.at <= m.now.at+m.now.late)
	}
	return t.at <= m.now.at
}

func (m *rulesModel) nextTimer() (next moment) {
	for _, l := range m.delayed {
		next = earlier(next, l.due)
	}
	for _, q := range m.queues {
		next = earlier(next, m.expiryOf(q))
		for _, msg := range q.messages {
			switch {
			case msg.ticket != 0:
				next = earlier(next, msg.timeout)
			case msg.ready():
				next = earlier(next, q.deadline(msg))
			default:
				next = earlier(next, msg.due)
			}
		}
	}
	return next
}

// advanceTo lets time pass, up to an instant at which the broker must be at rest.
func (m *rulesModel) advanceTo(millis int64) {
	for !m.undecided {
		next := earlier(m.nextTimer(), moment{at: millis})
		m.undecidedIf(next.at <= m.now.at+m.now.late)
		if m.now = next; next.at == millis {
			m.undecidedIf(next.late > 0)
			return
		}
		m.step(m.attend)
	}
}
