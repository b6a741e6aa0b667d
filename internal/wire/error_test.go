package wire

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestErrorText(t *testing.T) {
	for want, err := range map[string]*Error{
		"NOT_FOUND - no queue 'q'":      Errorf(NotFound, "no queue '%s'", "q"),
		"NOT_FOUND - no queue '\uFFFD'": Errorf(NotFound, "no queue '%s'", "\xff"),
		"NO_ROUTE":                      {Code: NoRoute},
		"999 - odd":                     {999, "odd"},
	} {
		if got := err.Text(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLongErrorTextIsCutBetweenCharacters(t *testing.T) {
	for padding := range utf8.UTFMax {
		err := Errorf(NotFound, "no queue '%s%s'", strings.Repeat("a", padding), strings.Repeat("🦌", 63))
		text := err.Text()
		if len(text) > 255 || len(text) < 252 || !utf8.ValidString(text) || !strings.HasPrefix(err.Error(), text) {
			t.Errorf("got %d bytes: %q", len(text), text)
		}
	}
}

func TestOnlyHardErrorsCloseTheConnection(t *testing.T) {
	for code, want := range map[ReplyCode]bool{
		ContentTooLarge: false, NoRoute: false, AccessRefused: false, NotFound: false, ResourceLocked: false,
		PreconditionFailed: false, ConnectionForced: true, InvalidPath: true, FrameError: true, InternalError: true,
	} {
		if code.ClosesConnection() != want {
			t.Errorf("%v: want %v", code, want)
		}
	}
}
