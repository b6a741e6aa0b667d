// Package format writes the API's values as rabbitmqctl shows them.
//
// Invariant: whatever a name holds, it is written as text. It cannot add a row
// or a column, nor reach a terminal as a command.
package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func actsOnLayout(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape spells out control characters and invalid bytes. It leaves backslashes
// alone, since scripts compare the patterns that they read back.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if actsOnLayout(r) || (r == utf8.RuneError && size == 1) {
			piece = strings.Trim(strconv.QuoteToASCII(piece), `"`)
		}
		out.WriteString(piece)
		text = text[size:]
	}
	return out.String()
}

var (
	uriPassword   = regexp.MustCompile(`(:(?:\\?/){2}[^:/\s"]*:)[^\s"]*@`)
	queryPassword = regexp.MustCompile(`([?&]password=)[^&\s"]*`)
)

// HidePasswords masks the passwords of the URIs in text.
func HidePasswords(text string) string {
	return queryPassword.ReplaceAllString(uriPassword.ReplaceAllString(text, "${1}****@"), "${1}****")
}

// JSON encodes a value on one line. It panics if the value's type cannot be encoded.
func JSON[T any](value T) json.RawMessage {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	// JSON allows DEL, the C1 controls and the direction marks as they are.
	var out []byte
	for _, r := range strings.TrimSuffix(encoded.String(), "\n") {
		if actsOnLayout(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}
