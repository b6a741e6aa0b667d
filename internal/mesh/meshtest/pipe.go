package meshtest

import (
	"bytes"
	"math/rand/v2"
	"time"
)

// bufferBytes bounds what one direction holds, in flight and unread together.
const bufferBytes = 256 << 10

// A pipe is one direction of a connection. Nothing moves its flights: whoever
// looks at it lands those that are due.
type pipe struct {
	link   *link
	random *rand.Rand
	reader *signal

	unread       bytes.Buffer // the bytes that have arrived, then those in flight
	arrivedBytes int
	flights      []flight
	isFinished   bool  // its end is in flight or has arrived
	end          error // the end that has arrived: io.EOF or errReset
}

// A flight is one write, or the end of the pipe.
type flight struct {
	due   time.Time
	bytes int
	end   error
}

func (p *pipe) sendLocked(data []byte) {
	p.unread.Write(data)
	p.launchLocked(flight{bytes: len(data)})
}

// finishLocked sends the end of the pipe, unless it has one.
func (p *pipe) finishLocked(end error) {
	if !p.isFinished {
		p.isFinished = true
		p.launchLocked(flight{end: end})
	}
}

func (p *pipe) launchLocked(f flight) {
	f.due = time.Now().Add(p.link.drawDelay(p.random))
	if p.flights = append(p.flights, f); len(p.flights) == 1 { // or the reader waits for an earlier one
		p.reader.Broadcast()
	}
}

// landLocked returns when the next flight is due, or the zero time if none is
// on its way. A flight that is due early waits for those before it.
func (p *pipe) landLocked() (next time.Time) {
	for len(p.flights) > 0 && !p.link.isCut {
		f := p.flights[0]
		if !hasPassed(f.due) {
			return f.due
		}
		p.flights, p.arrivedBytes, p.end = p.flights[1:], p.arrivedBytes+f.bytes, f.end
	}
	return time.Time{}
}

func (p *pipe) loseFlightsLocked() {
	p.landLocked()
	p.unread.Truncate(p.arrivedBytes)
	p.flights, p.isFinished = nil, p.end != nil
}

func (p *pipe) resetLocked() {
	if p.landLocked(); p.end != nil {
		return
	}
	if p.link.isCut {
		p.unread.Truncate(p.arrivedBytes)
	}
	p.arrivedBytes = p.random.IntN(p.unread.Len() + 1)
	p.unread.Truncate(p.arrivedBytes)
	p.flights, p.isFinished, p.end = nil, true, errReset
	p.reader.Broadcast()
}
