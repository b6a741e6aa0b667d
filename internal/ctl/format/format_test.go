package format

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestEscapeKeepsTextAndSpellsOutTheRest(t *testing.T) {
	for text, want := range map[string]string{
		`^a\.é"队列`:         `^a\.é"队列`,
		"a\tb\r\n":         `a\tb\r\n`,
		"\x1b[2J\x7f\xff":  `\x1b[2J\x7f\xff`,
		"\u009b\u202e\x00": `\u009b\u202e\x00`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestJSONEscapesWhatATerminalWouldObey(t *testing.T) {
	if got, want := string(JSON("<\x1b\x7f\u009bé>")), `"<\u001b\u007f\u009bé>"`; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestHidePasswords(t *testing.T) {
	for text, want := range map[string]string{
		`["amqp://a:p@ss@h:1/v","amqp://h:2","x@y"]`: `["amqp://a:****@h:1/v","amqp://h:2","x@y"]`,
		`amqp:\/\/a:pass@h`:                          `amqp:\/\/a:****@h`,
		`amqps://h?password=pass&verify=none`:        `amqps://h?password=****&verify=none`,
		`amqp://a@h:5672`:                            `amqp://a@h:5672`,
	} {
		if got := HidePasswords(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestStyles(t *testing.T) {
	for _, test := range []struct {
		style             Style
		value, text, json string
	}{
		{Plain, ``, ``, `""`},
		{Plain, `null`, ``, `""`},
		{Plain, `9007199254740993`, `9007199254740993`, `9007199254740993`},
		{Plain, `["a","b"]`, `[a, b]`, `["a","b"]`},
		{Plain, `{"n@h":"running"}`, `[{n@h, running}]`, `[["n@h","running"]]`},
		{Policy, `{"max-length":5,"a":"x"}`, `[{<<"a">>, x}, {<<"max-length">>, 5}]`, `[["a","x"],["max-length",5]]`},
		{Document, `{"a": 1}`, `{"a":1}`, `"{\"a\":1}"`},
		{Arguments, `[]`, `[]`, `[]`},
		{Arguments, `{"t":60,"k":"v"}`, `[{"k","v"},{"t",60}]`, `[["k","longstr","v"],["t","long",60]]`},
		{Arguments, `{"c":{"x":true},"z":[1.5,"a"]}`, `[{"c",[{"x",true}]},{"z",[1.5,"a"]}]`, `[["c","table",[["x","bool",true]]],["z","array",[1.5,"a"]]]`},
	} {
		if got := test.style(json.RawMessage(test.value)); got.Text != test.text || string(got.JSON) != test.json {
			t.Errorf("%s: got %s and %s, want %s and %s", test.value, got.Text, got.JSON, test.text, test.json)
		}
	}
}

func TestRender(t *testing.T) {
	table := Table{[]string{"name", "n"}, [][]Cell{{Text("\"\t"), Plain([]byte("1"))}, {Text("队列"), Plain([]byte("20"))}}}
	for formatter, want := range map[Formatter][]string{
		Tabs:   {"name\tn", `"\t` + "\t1", "队列\t20"},
		CSV:    {`"name","n"`, `"""\t","1"`, `"队列","20"`},
		AsJSON: {`[`, `{"name":"\"\t","n":1}`, `,{"name":"队列","n":20}`, `]`},
		Pretty: {"┌──────┬────┐", "│ name │ n  │", "├──────┼────┤", `│ "\t  │ 1  │`, "│ 队列 │ 20 │", "└──────┴────┘"},
	} {
		if got, want := strings.Join(table.Render(formatter, true), "\n"), strings.Join(want, "\n"); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", formatter, got, want)
		}
	}
}
