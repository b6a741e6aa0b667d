package wire

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func decodePayload(payload []byte) (Method, error) {
	id, args, err := SplitMethod(payload)
	if err != nil {
		return nil, err
	}
	m := NewMethod(id)
	if m == nil {
		return nil, fmt.Errorf("unknown %v", id)
	}
	return m, m.Decode(args)
}

// describe lists the name of m's type and its fields that are not zero.
func describe(m Method) []string {
	v := reflect.ValueOf(m).Elem()
	words := []string{v.Type().Name()}
	for field, value := range v.Fields() {
		text := fmt.Sprint(value)
		switch {
		case value.Type() == reflect.TypeFor[[]byte]():
			text = string(value.Bytes())
		case value.Type() == reflect.TypeFor[Table]():
			text = strings.ReplaceAll(text, " ", "")
		}
		if !value.IsZero() && text != "" {
			words = append(words, strings.ToLower(field.Name)+"="+text)
		}
	}
	return words
}

func TestMethodsAgreeWithPika(t *testing.T) {
	text, err := os.ReadFile("testdata/pika_frames.txt")
	must(t, err)
	// Not in pika, so spelled out.
	text = append(text, "ConnectionUpdateSecret 0101020000000b000a004600000001730172ce newsecret=s reason=r\n"+
		"ConnectionUpdateSecretOk 01010200000004000a0047ce\n"...)
	missing := maps.Clone(methodNames)
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		frame := unhex(t, words[1])
		m, err := decodePayload(onlyFrame(t, frame).Payload)
		must(t, err)
		if got, want := describe(m), slices.Delete(words, 1, 2); !slices.Equal(got, want) {
			t.Errorf("decoded %v, want %v", got, want)
		}
		if got := m.Append(usedBuffer(), 0x0102); !bytes.Equal(got, frame) {
			t.Errorf("%v encoded as %x, want %x", m.ID(), got, frame)
		}
		delete(missing, m.ID())
	}
	if len(missing) > 0 {
		t.Errorf("no sample of %v", missing)
	}
}

func drawMethod(t *rapid.T, id MethodID) Method {
	m := NewMethod(id)
	for field, value := range reflect.ValueOf(m).Elem().Fields() {
		switch {
		case field.Type == reflect.TypeFor[Table]():
			value.SetBytes(drawTable(t, 1))
		case value.Kind() == reflect.Slice:
			value.SetBytes([]byte(anyShortString.Draw(t, field.Name)))
		case value.Kind() == reflect.String:
			value.SetString(anyShortString.Draw(t, field.Name))
		case value.Kind() == reflect.Bool:
			value.SetBool(rapid.Bool().Draw(t, field.Name))
		default:
			value.SetUint(rapid.Uint64().Draw(t, field.Name))
		}
	}
	return m
}

func TestEveryMethodSurvivesARoundTripAndNoOtherLength(t *testing.T) {
	ids := slices.Sorted(maps.Keys(methodNames))
	rapid.Check(t, func(t *rapid.T) {
		for _, id := range ids {
			sent := drawMethod(t, id)
			gotID, args, err := SplitMethod(onlyFrame(t, sent.Append(usedBuffer(), 1)).Payload)
			must(t, err)
			got := drawMethod(t, id) // Decode must overwrite every field
			must(t, got.Decode(args))
			if gotID != id || !reflect.DeepEqual(got, sent) {
				t.Fatalf("%v: got %v %+v, want %+v", id, gotID, got, sent)
			}
			wantFrameError(t, got.Decode(append(args, 0)), id.String())
			if len(args) > 0 {
				wantFrameError(t, got.Decode(args[:rapid.IntRange(0, len(args)-1).Draw(t, "cut")]), id.String())
			}
		}
	})
}

func TestDecodeValidatesTables(t *testing.T) {
	_, err := decodePayload(onlyFrame(t, (&QueueDeclare{Arguments: Table("\x01a?")}).Append(nil, 1)).Payload)
	wantFrameError(t, err, "unknown type '?'")
}

func TestOverlongShortStringLeavesTheFrameWellFormed(t *testing.T) {
	sent := BasicCancel{ConsumerTag: strings.Repeat("a", 300), NoWait: true}
	got, err := decodePayload(onlyFrame(t, sent.Append(nil, 1)).Payload)
	must(t, err)
	if sent.ConsumerTag = sent.ConsumerTag[:ShortStringMax]; !reflect.DeepEqual(got, &sent) {
		t.Fatalf("got %+v", got)
	}
}

func TestMethodID(t *testing.T) {
	if id := IDQueueDeclareOk; id.Class() != 50 || id.Method() != 11 || id.String() != "queue.declare-ok" {
		t.Errorf("got %d, %d, %s", id.Class(), id.Method(), id)
	}
	if id := MethodID(60<<16 | 999); NewMethod(id) != nil || id.String() != "method 60.999" {
		t.Errorf("unknown id: got %v, %s", NewMethod(id), id)
	}
	_, _, err := SplitMethod([]byte{0, 60, 0})
	wantFrameError(t, err, "method frame")
}

func FuzzMethod(f *testing.F) {
	for _, id := range slices.Sorted(maps.Keys(methodNames)) {
		f.Add(onlyFrame(f, NewMethod(id).Append(nil, 1)).Payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := decodePayload(payload)
		if err != nil {
			return
		}
		again, err := decodePayload(onlyFrame(t, m.Append(nil, 1)).Payload)
		if err != nil || !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
