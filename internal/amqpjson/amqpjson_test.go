package amqpjson_test

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/wire"
)

// rewrite reads input as a T and writes it again.
func rewrite[T any](input string) (string, error) {
	var v T
	if err := json.Unmarshal([]byte(input), &v); err != nil {
		return "", err
	}
	output, err := json.Marshal(v)
	return string(output), err
}

var (
	table      = rewrite[amqpjson.Table]
	properties = rewrite[amqpjson.Properties]
	tags       = rewrite[amqpjson.Tags]
)

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth-1) + "{}" + strings.Repeat("}", depth-1)
}

const everyProperty = `{"content_type":"a","content_encoding":"","headers":{"k":1},"delivery_mode":2,"priority":0,` +
	`"correlation_id":"b","reply_to":"c","expiration":"5","message_id":"d","timestamp":7,"type":"e","user_id":"f","app_id":"g","cluster_id":"h"}`

func TestJSONSurvivesARoundTrip(t *testing.T) {
	for _, c := range []struct {
		rewrite     func(string) (string, error)
		input, want string // the same, if want is empty
	}{
		{table, `{"z":1,"a":1.0,"n":null,"t":{},"l":[1,"é",{"k":true},[]]}`, ""},
		{table, `{"max":9223372036854775807,"min":-9223372036854775808}`, ""},
		{table, `{"e":1E3}`, `{"e":1000.0}`},
		{table, `{"a":1,"b":2,"a":3}`, `{"a":3,"b":2}`},
		{table, `[]`, `{}`},
		{table, `null`, `{}`},
		{table, nested(wire.NestingMax), ""},
		{table, `{"` + strings.Repeat("k", 255) + `":1}`, ""},
		{properties, everyProperty, ""},
		{properties, `[]`, `{}`},
		{properties, `{"headers":[]}`, `{"headers":{}}`},
		{properties, `{"unknown":1,"type":null}`, `{}`},
		{properties, `{"message_id":"Not UTF-8, base64 is: /w=="}`, ""},
		{tags, `" a, b,,c "`, `["a","b","c"]`},
		{tags, `["a"," b",""]`, `["a","b"]`},
		{tags, `""`, `[]`},
		{tags, `null`, `[]`},
	} {
		if c.want == "" {
			c.want = c.input
		}
		if got, err := c.rewrite(c.input); err != nil || got != c.want {
			t.Errorf("%s became %s, %v; want %s", c.input, got, err, c.want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		rewrite     func(string) (string, error)
		input, want string
	}{
		{table, `[1]`, "want a JSON object"},
		{table, `"x"`, "want a JSON object"},
		{table, `{"n":9223372036854775808}`, "does not fit in 64 bits"},
		{table, `{"n":1e999}`, "does not fit in 64 bits"},
		{table, nested(wire.NestingMax + 1), "limit of 64 levels"},
		{table, `{"` + strings.Repeat("k", 256) + `":1}`, "limit of 255 bytes"},
		{properties, `[{}]`, "want a JSON object"},
		{properties, `{"priority":256}`, "priority: want an integer from 0 to 255"},
		{properties, `{"expiration":5}`, "expiration: want a string"},
		{properties, `{"timestamp":"now"}`, "timestamp: want an integer"},
		{properties, `{"headers":1}`, "headers: want a JSON object"},
		{properties, `{"type":"` + strings.Repeat("k", 256) + `"}`, "type: longer than the limit of 255 bytes"},
		{tags, `[1]`, "want tags"},
	} {
		if _, err := c.rewrite(c.input); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want an error with %q", c.input, err, c.want)
		}
	}
}

func TestValuesThatJSONLacksAreStillWritten(t *testing.T) {
	for want, v := range map[string]wire.Value{
		`"Not UTF-8, base64 is: Yf9i"`: wire.String("a\xffb"),
		`"abc"`:                        {Kind: wire.KindBytes, Data: []byte("abc")},
		`12.34`:                        {Kind: wire.KindDecimal, Data: []byte{2, 0, 0, 4, 210}},
		`-1`:                           {Kind: wire.KindInt8, Data: []byte{255}},
		`5`:                            wire.Timestamp(5),
		`"NaN"`:                        wire.Float(math.NaN()),
	} {
		got, err := json.Marshal(amqpjson.Table(wire.Table{}.Append("k", v)))
		if want = `{"k":` + want + `}`; err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestAnyBytesSurviveAsANameAndAString(t *testing.T) {
	for _, text := range []string{"\xff\x00", "Not UTF-8, base64 is: /w==", " <&>"} {
		want := amqpjson.Table(wire.Table{}.Append(text, wire.String(text)))
		data, _ := want.MarshalJSON()
		var got amqpjson.Table
		if err := json.Unmarshal(data, &got); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%q came back as %q, %v", want, got, err)
		}
	}
}

func FuzzAcceptedJSONIsWellFormedAndStable(f *testing.F) {
	f.Add(everyProperty)
	f.Add(`{"headers":{"a":[1.5,null,{"b":-0}]}}`)
	f.Fuzz(func(t *testing.T, input string) {
		var parsed amqpjson.Table
		if json.Unmarshal([]byte(input), &parsed) == nil {
			if err := wire.Table(parsed).Validate(); err != nil {
				t.Fatal(err)
			}
		}
		for _, rewrite := range []func(string) (string, error){table, properties, tags} {
			if once, err := rewrite(input); err == nil {
				if twice, err := rewrite(once); err != nil || twice != once {
					t.Fatalf("%s became %s, %v", once, twice, err)
				}
			}
		}
	})
}

func FuzzEveryTableIsWrittenAsJSONThatIsReadBack(f *testing.F) {
	f.Add([]byte(wire.Table{}.Append("a", wire.Array(wire.Float(1), wire.String("\xff"))).Append("a", wire.Void())))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if wire.Table(encoded).Validate() != nil {
			t.Skip("the broker refuses this table")
		}
		data, err := json.Marshal(amqpjson.Table(encoded))
		if err == nil {
			_, err = table(string(data))
		}
		if err != nil {
			t.Fatalf("%s: %v", data, err)
		}
	})
}
