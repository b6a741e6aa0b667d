package cli

import (
	"bufio"
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
)

func TestJSONKeepsEveryPropertyAndHeaderType(t *testing.T) {
	want := amqp.Publishing{
		ContentType: "a/b", ContentEncoding: "gzip", Priority: 9, CorrelationId: "\xff\x00", ReplyTo: "r",
		Expiration: "5", MessageId: "m", Timestamp: time.Unix(0, 0), Type: "t", UserId: "u", AppId: "a",
		Headers: amqp.Table{
			"bool": false, "void": nil, "text": "<é>", "not text": "\xfe", "bytes": []byte{0, 1}, "no bytes": []byte{},
			"int8": int8(-1), "uint8": uint8(255), "int16": int16(-2), "uint16": uint16(65535),
			"int32": int32(-3), "uint32": uint32(math.MaxUint32), "int64": int64(math.MinInt64),
			"float32": float32(0.1), "float64": 0.1, "tiny": 1e-30, "whole": 2.0, "infinite": math.Inf(-1),
			"time": time.Unix(1<<50, 0), "decimal": amqp.Decimal{Scale: 2, Value: -314},
			"array": []any{int32(1), []any{}, amqp.Table{}}, "looks tagged": amqp.Table{"$int8": "no"},
		},
	}
	for _, body := range []string{"", "two\r\nlines \u2028 \"quoted\"", "\x00", "\xff\xfe"} {
		want.Body = []byte(body)
		var line bytes.Buffer
		cmd := &cobra.Command{}
		cmd.SetOut(&line)
		out := newOutput(cmd, true, false)
		if err := out.write(&amqp.Delivery{
			Exchange: "e", RoutingKey: "k", Headers: want.Headers, Body: want.Body,
			ContentType: want.ContentType, ContentEncoding: want.ContentEncoding, Priority: want.Priority,
			CorrelationId: want.CorrelationId, ReplyTo: want.ReplyTo, Expiration: want.Expiration,
			MessageId: want.MessageId, Timestamp: want.Timestamp, Type: want.Type, UserId: want.UserId, AppId: want.AppId,
		}); err != nil {
			t.Fatal(err)
		}
		if err := out.flush(); err != nil || bytes.Count(line.Bytes(), []byte("\n")) != 1 {
			t.Fatalf("not one line: %q, %v", &line, err)
		}
		got, err := messageFromJSON(line.Bytes())
		if err != nil || !reflect.DeepEqual(got, message{exchange: "e", routingKey: "k", Publishing: want}) {
			t.Errorf("%s read back as %+v, %v", &line, got, err)
		}
	}
}

func TestBadJSONIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		`hello`:                             "leave --json out",
		`{"order":1}`:                       `unknown field "order"`,
		`{}`:                                "either body or body_base64",
		`{"body":"a","body_base64":"YQ=="}`: "either body or body_base64",
		`{"body":"a"} {"body":"b"}`:         "text follows",
		"{\"body\":\"\xe9\"}":               "not UTF-8",
		`{"body":"a","properties":{"priority":256}}`:    "properties.priority cannot be a JSON number 256",
		`{"body":"a","properties":{"expiration":5}}`:    "5 must be a string",
		`{"body":"a","headers":{"n":{"$int8":300}}}`:    `header "n": a JSON number 300 does not fit`,
		`{"body":"a","headers":{"n":{"$integer":300}}}`: "$integer is not a type",
	} {
		if _, err := messageFromJSON([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestLines(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for text, want := range map[string][]string{
		"":                              nil,
		"a":                             {"a"},
		"a\n\n b \r\n":                  {"a", "", " b "},
		"\xef\xbb\xbfa\n":               {"a"},
		"\xff\xfea\x00\r\x00\n\x00":     {"a"},
		"\xf0\x00\xe9\n" + long + "\nz": {"\xf0\x00\xe9", long, "z"},
	} {
		var got []string
		for m, err := range lineInput(strings.NewReader(text), false) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, string(m.Body))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%.20q: got %.20q, want %.20q", text, got, want)
		}
	}
	if _, err := readLine(bufio.NewReader(strings.NewReader(long+long)), len(long)); err == nil {
		t.Error("a line above the limit was read")
	}
}

func FuzzMessageFromJSON(f *testing.F) {
	f.Add(`{"body":[1], "headers":{"a":[ {"$table":{"$x":1.5}} , null],"b":{"$float32":"NaN"}},"properties":{"type":{"$string":"/w=="}}}`)
	f.Fuzz(func(t *testing.T, line string) {
		if m, err := messageFromJSON([]byte(line)); err == nil {
			if err := m.Headers.Validate(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
