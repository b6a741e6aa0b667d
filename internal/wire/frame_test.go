package wire

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestParseWaitsForAWholeFrame(t *testing.T) {
	const frame = "\x03\x01\x02\x00\x00\x00\x03abc\xce"
	var f Frame
	for i := range len(frame) {
		if n, err := f.Parse([]byte(frame[:i]), 3); n != 0 || err != nil {
			t.Fatalf("after %d bytes: %d, %v; want 0, nil", i, n, err)
		}
	}
	n, err := f.Parse([]byte(frame+"more"), 3)
	must(t, err)
	if n != len(frame) || f.Type != FrameBody || f.Channel != 0x0102 || string(f.Payload) != "abc" || cap(f.Payload) != 3 {
		t.Fatalf("got %d, %+v", n, f)
	}
}

func TestParseNamesTheCauseAsEarlyAsItCan(t *testing.T) {
	for input, cause := range map[string]string{
		"\x00\x00\x00\x00\x00\x00\x00":      "unknown frame type 0",
		"\x04\x00\x00\x00\x00\x00\x00":      "unknown frame type 4",
		ProtocolHeader:                      "unknown frame type 65",
		"\x03\x00\x01\x00\x00\x10\x01":      "content body frame with a payload of 4097 bytes, limit 4096",
		"\x01\x00\x01\xff\xff\xff\xff":      "too large",
		"\x02\x00\x01\x00\x00\x00\x01a\x00": "frame end marker 0",
	} {
		_, err := new(Frame).Parse([]byte(input), FrameMinSize)
		wantFrameError(t, err, cause)
	}
}

func TestHeartbeat(t *testing.T) {
	if got := AppendHeartbeat([]byte("a")); string(got) != "a\x08\x00\x00\x00\x00\x00\x00\xce" {
		t.Fatalf("got %q", got)
	}
}

func TestBodyIsCutIntoFullFrames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := rapid.SliceOf(rapid.Byte()).Draw(t, "body")
		payloadMax := rapid.IntRange(1, 12).Draw(t, "payloadMax")
		want := []byte("kept")
		for rest := body; len(rest) > 0; {
			n := min(len(rest), payloadMax)
			want = append(append(append(want, 3, 0, 9, 0, 0, 0, byte(n)), rest[:n]...), FrameEnd)
			rest = rest[n:]
		}
		if got := AppendBody(append(usedBuffer(), "kept"...), 9, body, payloadMax+FrameOverhead); !bytes.Equal(got, want) {
			t.Fatalf("got %x, want %x", got, want)
		}
	})
}

func TestBodyWithoutALimitIsOneFrame(t *testing.T) {
	onlyFrame(t, AppendBody(nil, 1, make([]byte, 1<<18), 0))
}

func TestContentHeaderWithoutPropertiesStillHasFlags(t *testing.T) {
	payload := onlyFrame(t, AppendContentHeader(usedBuffer(), 1, 1<<40, nil)).Payload
	class, size, properties, err := ParseContentHeader(payload)
	if class != ClassBasic || size != 1<<40 || string(properties) != "\x00\x00" || err != nil {
		t.Fatalf("got %d, %d, %q, %v", class, size, properties, err)
	}
	_, _, _, err = ParseContentHeader(payload[:len(payload)-1])
	wantFrameError(t, err, "content header")
}

func FuzzFrame(f *testing.F) {
	f.Add(AppendHeartbeat(nil))
	f.Add(AppendBody(nil, 1, []byte("body"), 0))
	f.Fuzz(func(t *testing.T, b []byte) {
		var frame Frame
		n, err := frame.Parse(b, 64)
		if n > 0 && (err != nil || n != len(frame.Payload)+FrameOverhead || len(frame.Payload) > 64 || b[n-1] != FrameEnd) {
			t.Fatalf("got %d, %v, %+v", n, err, frame)
		}
	})
}

func FuzzContentHeader(f *testing.F) {
	f.Add(onlyFrame(f, unhex(f, pikaContentHeader)).Payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, size, properties, err := ParseContentHeader(payload)
		if err != nil {
			return
		}
		if again := onlyFrame(t, AppendContentHeader(nil, 1, size, properties)).Payload; !bytes.Equal(again[4:], payload[4:]) {
			t.Fatalf("encoded again as %x", again)
		}
	})
}
