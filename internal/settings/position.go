package settings

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
)

// A Position is a place in a stream. The zero value is its end.
type Position struct {
	Kind  PositionKind
	Value int64
}

// A PositionKind says what a position's value is.
type PositionKind uint8

// The kinds of position.
const (
	AtNext PositionKind = iota
	AtLast
	AtOffset
	AtTime // Unix milliseconds
	AtAge  // milliseconds
)

// PositionOf reads a value of x-stream-offset.
func PositionOf(v wire.Value) (p Position, ok bool) {
	if n, ok := v.Int(); ok {
		return Position{AtOffset, max(n, 0)}, true
	}
	if seconds, ok := v.Timestamp(); ok {
		return Position{AtTime, min(max(seconds, 0), math.MaxInt64/1000) * 1000}, true
	}
	switch text, _ := v.Bytes(); string(text) {
	case "first":
		return Position{Kind: AtOffset}, true
	case "last":
		return Position{Kind: AtLast}, true
	case "next":
		return Position{}, true
	default:
		millis, ok := parseAge(string(text))
		return Position{AtAge, millis}, ok
	}
}

// ParsePosition reads a position as an operator writes it.
func ParsePosition(text string) (Position, error) {
	if offset, err := strconv.ParseUint(text, 10, 63); err == nil {
		return Position{AtOffset, int64(offset)}, nil
	}
	if p, ok := PositionOf(wire.String(text)); ok {
		return p, nil
	}
	if p, err := ParseTime(text); err == nil {
		return p, nil
	}
	return Position{}, errors.New("want an offset, first, last, next, an age such as 1h, or a time such as 2030-01-02T03:04:05Z")
}

// ParseTime is ParsePosition for only a time or an age.
func ParseTime(text string) (Position, error) {
	if millis, ok := parseAge(text); ok {
		return Position{AtAge, millis}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return Position{AtTime, at.UnixMilli()}, nil
	}
	return Position{}, errors.New("want an age such as 1h, or a time such as 2030-01-02T03:04:05Z")
}

var ageUnits = map[byte]int64{'s': 1e3, 'm': 60e3, 'h': 3600e3, 'D': 86400e3, 'M': 30 * 86400e3, 'Y': 365 * 86400e3}

// ageMax keeps sums of times and ages from overflowing.
const ageMax = 1000 * 365 * 86400e3

// parseAge reads a number and a unit, such as 7D.
func parseAge(text string) (millis int64, ok bool) {
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 63)
	unit := ageUnits[text[len(text)-1]]
	if err != nil || n == 0 || unit == 0 {
		return 0, false
	}
	return min(int64(n), ageMax/unit) * unit, true
}
