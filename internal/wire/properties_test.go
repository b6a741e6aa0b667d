package wire

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// pikaContentHeader is a frame from pika: channel 3, a body of 5 bytes and every property.
const pikaContentHeader = "020003000000a3003c00000000000000000005fffc026374026365000000570173530000000176016949fffffffe016c" +
	"6c000001000000000001747401014444020000007d015454000000000000003c01464600000003016b56014141000000" +
	"0b490000000153000000016101787800000003726177020704636f7272057265706c7905363030303002696400000000" +
	"000004d2047479706504757365720361707007636c7573746572ce"

func TestPropertiesAgreeWithPika(t *testing.T) {
	frame := unhex(t, pikaContentHeader)
	_, bodySize, encoded, err := ParseContentHeader(onlyFrame(t, frame).Payload)
	must(t, err)
	var p Properties
	must(t, p.Parse(encoded))

	var texts [][]byte
	for _, get := range []func() ([]byte, bool){p.CorrelationID, p.ReplyTo, p.Expiration, p.MessageID, p.UserID} {
		text, _ := get()
		texts = append(texts, text)
	}
	seconds, _ := p.Timestamp()
	got := fmt.Sprintf("%d %v %d %d %s %v", bodySize, p.Persistent(), p.Priority(), seconds, texts, p.Headers())
	const want = "5 true 7 1234 [corr reply 60000 id user] " +
		"{s: v, i: -2, l: 1099511627776, t: true, D: 1.25, T: 60, F: {k: undefined}, A: [1, a], x: raw}"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if again := AppendContentHeader(usedBuffer(), 3, 5, p.Raw()); !bytes.Equal(again, frame) {
		t.Errorf("encoded again as %x", again)
	}
	for cut := 1; cut < len(encoded); cut++ {
		wantFrameError(t, p.Parse(encoded[:cut]), "properties do not fit")
	}
	wantFrameError(t, p.Parse(append(encoded, 0)), "properties do not fit")
	if p.Raw() != nil || p.Persistent() {
		t.Error("properties are left after an error")
	}
}

// propertyModel holds the encoding of each property, nil if it is absent.
type propertyModel [propertyCount][]byte

func (m *propertyModel) encode() []byte {
	b := []byte{0, 0}
	for i, value := range m {
		if value != nil {
			b[i/8] |= 0x80 >> (i % 8)
			b = append(b, value...)
		}
	}
	return b
}

// edit changes one property in both m and the encoding of p, and returns the latter.
func (m *propertyModel) edit(t *rapid.T, p *Properties) []byte {
	property := Property(rapid.IntRange(0, int(propertyCount)-1).Draw(t, "property"))
	octet := rapid.Byte().Draw(t, "octet")
	switch {
	case octet%4 == 3:
		m[property] = nil
		if property == PropertyHeaders {
			return p.AppendWithHeaders(usedBuffer(), nil)
		}
		return p.AppendWithout(usedBuffer(), property)
	case property == PropertyHeaders:
		headers := drawTable(t, 1)
		m[property] = append(be.AppendUint32(nil, uint32(len(headers))), headers...)
		return p.AppendWithHeaders(usedBuffer(), headers)
	case property == PropertyDeliveryMode:
		m[property] = []byte{octet}
		return p.AppendWithDeliveryMode(usedBuffer(), octet)
	case property == PropertyPriority:
		m[property] = []byte{octet}
		return p.AppendWithPriority(usedBuffer(), octet)
	case property == PropertyTimestamp:
		m[property] = []byte{0x80, 0, 0, 0, 0, 0, 0, octet}
		return p.AppendWithTimestamp(usedBuffer(), -1<<63+int64(octet))
	default:
		text := anyShortString.Draw(t, "text")
		m[property] = append([]byte{byte(len(text))}, text...)
		return p.AppendWithText(usedBuffer(), property, text)
	}
}

func TestEditsChangeOnePropertyAndReadBack(t *testing.T) {
	notText := []Property{PropertyHeaders, PropertyDeliveryMode, PropertyPriority, PropertyTimestamp}
	rapid.Check(t, func(t *rapid.T) {
		var model propertyModel
		var p Properties // reused, so stale offsets would show
		for range 30 {
			encoded := model.edit(t, &p)
			if want := model.encode(); !bytes.Equal(encoded, want) {
				t.Fatalf("got %x, want %x", encoded, want)
			}
			must(t, p.Parse(encoded))
			for i, value := range model {
				property := Property(i)
				text, ok := p.Text(property)
				if p.Has(property) != (value != nil) || ok != (value != nil && !slices.Contains(notText, property)) ||
					ok && !bytes.Equal(text, value[1:]) {
					t.Fatalf("property %d is %q, %v; want %q", property, text, ok, value)
				}
			}
			if got, want := p.Headers(), model[PropertyHeaders]; (got == nil) != (want == nil) || got != nil && !bytes.Equal(got, want[4:]) {
				t.Fatalf("headers are %v, want %x", got, want)
			}
			if got, want := p.Persistent(), bytes.Equal(model[PropertyDeliveryMode], []byte{2}); got != want {
				t.Fatalf("Persistent = %v", got)
			}
		}
	})
}

func TestParseValidatesHeaders(t *testing.T) {
	var p Properties
	wantFrameError(t, p.Parse(p.AppendWithHeaders(nil, Table("\x01a?"))), "unknown type")
}

func TestAppendingToHeadersSparesTheMessage(t *testing.T) {
	const encoded = "\x30\x00\x00\x00\x00\x00\x02"
	var p Properties
	must(t, p.Parse(append(usedBuffer(), encoded...)))
	if headers := p.Headers().Append("a", Void()); string(p.Raw()) != encoded {
		t.Fatalf("appending %v changed the properties to %x", headers, p.Raw())
	}
}

func FuzzProperties(f *testing.F) {
	f.Add(onlyFrame(f, unhex(f, pikaContentHeader)).Payload[ContentHeaderOverhead:])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var p, edited Properties
		if p.Parse(encoded) != nil {
			return
		}
		for property := range propertyCount {
			p.Text(property)
			must(t, edited.Parse(p.AppendWithout(nil, property)))
		}
		p.Timestamp()
		if again := p.AppendWithHeaders(nil, p.Headers()); len(encoded) > 0 && !bytes.Equal(again[2:], encoded[2:]) {
			t.Fatalf("encoded again as %x", again)
		}
	})
}
