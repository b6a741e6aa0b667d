package settings

import (
	"math"
	"testing"

	"github.com/kancilmq/kancil/internal/wire"
)

func withHeader(t *testing.T, name string, v wire.Value) *wire.Properties {
	var p wire.Properties
	if err := p.Parse(p.AppendWithHeaders(nil, wire.Table{}.Append(name, v))); err != nil {
		t.Fatal(err)
	}
	return &p
}

func TestDelayIsNeverShorterThanAsked(t *testing.T) {
	for _, c := range []struct {
		header wire.Value
		want   int64
	}{
		{wire.Int(250), 250}, {wire.Float(0.1), 1}, {wire.String(" 1e3 "), 1000}, {wire.String("2.5"), 3},
		{wire.Int(-5), 0}, {wire.String("soon"), 0}, {wire.Bool(true), 0}, {wire.Float(math.NaN()), 0}, {wire.Float(math.Inf(-1)), 0},
		{wire.Int(math.MaxInt64), MillisMax + 1}, {wire.Float(math.Inf(1)), MillisMax + 1},
	} {
		if got := Delay(withHeader(t, DelayHeader, c.header)); got != c.want {
			t.Errorf("%s %s is a delay of %d, want %d", c.header.Kind, c.header, got, c.want)
		}
	}
}

func TestWhichHeadersAreTheSameKey(t *testing.T) {
	rule := DefaultQueue().Deduplication
	keyOf := func(v wire.Value) (string, bool) {
		key, ok := rule.AppendKey(nil, withHeader(t, deduplicationHeader, v))
		return string(key), ok
	}
	for _, c := range []struct {
		a, b wire.Value
		same bool
	}{
		{wire.String("7"), wire.Value{Kind: wire.KindBytes, Data: []byte("7")}, true},
		{wire.Int(7), wire.Value{Kind: wire.KindInt8, Data: []byte{7}}, true},
		{wire.Int(7), wire.String("7"), false},
		{wire.Int(7), wire.Float(7), false},
		{wire.String("a"), wire.String("A"), false},
	} {
		a, hasA := keyOf(c.a)
		b, hasB := keyOf(c.b)
		if !hasA || !hasB || (a == b) != c.same {
			t.Errorf("%s %s and %s %s have the keys %q and %q", c.a.Kind, c.a, c.b.Kind, c.b, a, b)
		}
	}
	for _, v := range []wire.Value{wire.String(""), wire.Void()} {
		if key, ok := keyOf(v); ok {
			t.Errorf("an empty %s is the key %q", v.Kind, key)
		}
	}
}
