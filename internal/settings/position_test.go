package settings

import "testing"

func TestAnOperatorsPositionIsRead(t *testing.T) {
	for text, want := range map[string]Position{
		"0": {AtOffset, 0}, "9223372036854775807": {AtOffset, 1<<63 - 1},
		"first": {AtOffset, 0}, "last": {Kind: AtLast}, "next": {},
		"90s": {AtAge, 90_000}, "5m": {AtAge, 300_000}, "1M": {AtAge, 30 * 86_400_000},
		"31536000s": {AtAge, 365 * 86_400_000}, "9223372036854775807Y": {AtAge, ageMax},
		"1970-01-01T01:00:01.5+01:00": {AtTime, 1500},
	} {
		if got, err := ParsePosition(text); err != nil || got != want {
			t.Errorf("%q is %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "9223372036854775808", "First", "0s", "1d", "h", "2030-01-02"} {
		if got, err := ParsePosition(text); err == nil {
			t.Errorf("%q is %+v, want an error", text, got)
		}
	}
}
