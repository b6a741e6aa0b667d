package store

// Soonest returns a time before which no ready message's own expiry falls, or 0
// if none has one.
func (l *Log) Soonest() int64 { return l.soonest }

// Expired passes visit the ready messages, anywhere in the log, whose own expiry
// has come. The caller must remove them afterwards. It stops after about limit
// of them, or to wait for the disk, and Soonest is then still in the past.
func (l *Log) Expired(now int64, limit int, visit func(*Entry)) {
	if l.soonest == 0 || l.soonest > now {
		return
	}
	l.soonest = 0
	var absent []wanted
	var absentBytes uint32
	var e Entry
	for i := range l.runs {
		r := &l.runs[i]
		switch {
		case r.expires == 0 || r.expires > now || limit <= 0:
		case r.chunk != nil:
			r.expires = 0
			each(r.chunk.Bytes, func(at uint32, m Message) {
				switch expires := m.Extra().Expires; {
				case expires == 0 || !l.isReady(r, at):
				case expires > now:
					r.expires = Earliest(r.expires, expires)
				default:
					l.describe(&e, r, r.first+Seq(at), m)
					visit(&e)
					limit--
				}
			})
		case absentBytes < readAheadBytes && len(absent) < readAheadRuns:
			absent, absentBytes = append(absent, wanted{r.first, r.block, true}), absentBytes+r.block.size
		}
		l.soonest = Earliest(l.soonest, r.expires)
	}
	l.startLoad(absent)
}
