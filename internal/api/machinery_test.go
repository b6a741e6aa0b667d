package api

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/kancilmq/kancil/internal/pace"

	"github.com/kancilmq/kancil/internal/amqpjson"
	"github.com/kancilmq/kancil/internal/wire"
)

func TestPathsAreSplitBeforeTheyAreDecoded(t *testing.T) {
	m := newMux([]route{
		{pattern: "GET /queues/{vhost}"}, {pattern: "GET /queues/detailed"},
		{pattern: "GET /queues/{vhost}/{queue}"}, {pattern: "PUT /queues/{vhost}/{queue}"},
		{pattern: "GET /exchanges/{vhost}/{exchange}/bindings"},
	})
	for request, want := range map[string]string{
		"GET /api/queues/%2F":               "GET /queues/{vhost} [/]",
		"HEAD /api/queues/%2F/":             "GET /queues/{vhost} [/]",
		"GET /api/queues/detailed":          "GET /queues/detailed []",
		"GET /api/queues/./..":              "GET /queues/{vhost}/{queue} [. ..]",
		"PUT /api/queues/%2F/a%2F%2Fb%25+":  "PUT /queues/{vhost}/{queue} [/ a//b%+]",
		"PUT /api/queues/%2F/é>":            "PUT /queues/{vhost}/{queue} [/ é>]",
		"GET /api/exchanges/%2F//bindings":  "GET /exchanges/{vhost}/{exchange}/bindings [ /]",
		"POST /api/queues/%2F/q":            "allowed [GET PUT]",
		"PUT /api/queues/%2F//":             "allowed []",
		"GET /apix/queues/%2F":              "allowed []",
		"GET /queues/%2F":                   "allowed []",
		"GET /api/exchanges/%2F/../../more": "allowed []",
	} {
		method, target, _ := strings.Cut(request, " ")
		found, parameters, allowed := m.find(httptest.NewRequest(method, target, nil), prefix)
		got := fmt.Sprint("allowed ", allowed)
		if found != nil {
			got = fmt.Sprint(found.pattern, " ", slices.Sorted(maps.Values(parameters)))
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

// serve returns an endpoint's response, or the reason for its failure.
func serve(e endpoint, query, body string) string {
	recorder := httptest.NewRecorder()
	request := httptest.NewRequest(http.MethodPost, "/?"+query, strings.NewReader(body))
	s := &Server{pacer: pace.New(func() bool { return false }, 1)}
	if err := e.serve(&call{Server: s, request: request, response: recorder, query: request.URL.Query()}); err != nil {
		return failureOf(err).Reason
	}
	return recorder.Body.String()
}

func TestBodiesAreCheckedFieldByField(t *testing.T) {
	type body struct {
		Name  string    `json:"name" required:"true"`
		Mode  string    `json:"mode,omitempty" enum:"a,b"`
		Count looseInt  `json:"count,omitempty"`
		On    looseBool `json:"on,omitempty"`
	}
	echo := ask(http.StatusOK, func(_ *call, b body) (body, error) { return b, nil })
	for input, want := range map[string]string{
		"\uFEFF{\"name\":\"\",\"other\":1}\r\n":           `{"name":""}`,
		`{"name":"n","count":"2","on":"true","mode":"b"}`: `{"name":"n","mode":"b","count":2,"on":true}`,
		``:                                  `the request body lacks "name"`,
		`{"name":null}`:                     `the request body lacks "name"`,
		`{"name":1234}`:                     `"name": want a JSON string`,
		`{"name":"n","mode":"c"}`:           `"mode": want one of a, b`,
		`{"name":"n","count":1.5}`:          `"count": want an integer`,
		`{"name":"n","on":1}`:               `"on": want true or false`,
		`[]`:                                "not_json",
		`{"name":"n"} {}`:                   "not_json",
		strings.Repeat(" ", bodyBytesMax+1): "the request body is larger than the limit of 1048576 bytes",
	} {
		if got := serve(echo, "", input); got != want {
			t.Errorf("%.60q: got %s, want %s", input, got, want)
		}
	}
}

type testPart struct {
	A int `json:"a"`
	B int `json:"b"`
}

type testItem struct {
	Name      string         `json:"name"`
	Part      *testPart      `json:"part,omitempty"`
	Parts     []testPart     `json:"parts"`
	Arguments amqpjson.Table `json:"arguments"`
}

func TestListsFilterSortAndProject(t *testing.T) {
	limit := func(n int64) amqpjson.Table { return amqpjson.Table(wire.Table{}.Append("max", wire.Int(n))) }
	e := list(func(*call) (listing[testItem, testItem], error) {
		return itemsOf([]testItem{
			{"Ant", &testPart{2, 1}, []testPart{{1, 2}}, limit(10)}, {"bee", nil, nil, limit(9)}, {"cat", &testPart{1, 5}, nil, nil},
		}, func(item testItem) string { return item.Name }), nil
	})
	const one = `{"page":1,"page_size":100,"page_count":1,"item_count":1,"filtered_count":1,"total_count":3,"items":`
	for query, want := range map[string]string{
		"columns=name&sort_reverse=true":                           `[{"name":"cat"},{"name":"bee"},{"name":"Ant"}]`,
		"columns=name&sort=part.a":                                 `[{"name":"bee"},{"name":"cat"},{"name":"Ant"}]`,
		"columns=arguments.max&sort=arguments.max":                 `[{"arguments":{}},{"arguments":{"max":9}},{"arguments":{"max":10}}]`,
		"columns=part.b,nothing&sort=nothing":                      `[{"part":{"b":1}},{},{"part":{"b":5}}]`,
		"columns=part.b,part,part.a&page=1&name=aN":                one + `[{"part":{"a":2,"b":1}}]}`,
		"columns=parts.b&page=1&name=^a&use_regex=true":            one + `[{"parts":[{"b":2}]}]}`,
		"columns=name&page=2&page_size=2":                          `{"page":2,"page_size":2,"page_count":2,"item_count":1,"filtered_count":3,"total_count":3,"items":[{"name":"cat"}]}`,
		"columns=parts.b&page=1&name=x|A(?:N|z)T?$&use_regex=true": one + `[{"parts":[{"b":2}]}]}`,
		"columns=parts.b&page=1&name=A.z*T&use_regex=true":         one + `[{"parts":[{"b":2}]}]}`,
		"page=9223372036854775807":                                 "there is no page 9223372036854775807: 3 items fill 1 pages of 100",
		"columns=" + strings.Repeat("a.", columnsMax):              "columns has more than 200 names",
	} {
		if got := serve(e, query, ""); got != want {
			t.Errorf("%.60s:\n got %s\nwant %s", query, got, want)
		}
	}
}

func TestAPageMakesOnlyItsOwnItems(t *testing.T) {
	made := 0
	e := list(func(*call) (listing[int, int], error) {
		return listing[int, int]{
			rows: make([]int, 1000),
			item: func(int) int { made++; return 0 },
			key:  func(string) func(int) sortKey { return func(int) sortKey { return sortKey{} } },
		}, nil
	})
	if serve(e, "page=3&page_size=7&sort=anything", ""); made != 7 {
		t.Errorf("a page of 7 made %d items", made)
	}
}

func TestARangeIsThatPartOfAStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOf(rapid.IntRange(0, 99)).Draw(t, "rows")
		rows = slices.Repeat(rows, rapid.IntRange(1, 300).Draw(t, "times")) // long enough for sampled pivots
		reverse := rapid.Bool().Draw(t, "reverse")
		from := rapid.IntRange(0, len(rows)).Draw(t, "from")
		to := rapid.IntRange(from, len(rows)).Draw(t, "to")
		want := slices.Clone(rows)
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(a%5, b%5) })
		if reverse {
			slices.Reverse(want)
		}
		got := sortedRange(rows, func(n int) sortKey { return sortKey{Number: float64(n % 5)} }, nil, reverse, from, to)
		if !slices.Equal(got, want[from:to]) {
			t.Fatalf("got %v, want %v", got, want[from:to])
		}
	})
}

func FuzzTextIsRecognisedHoweverItIsCut(f *testing.F) {
	f.Add([]byte("é€😀"), uint8(0))
	f.Add([]byte("a\xf0\x9f\x98"), uint8(1))
	f.Add([]byte("\xe2\xe2\x82\xac"), uint8(2))
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		var check textCheck
		accepted := true
		for piece := range slices.Chunk(body, int(size)+1) {
			_, err := check.Write(piece)
			accepted = accepted && err == nil
		}
		if got := accepted && len(check.pending) == 0; got != utf8.Valid(body) {
			t.Fatalf("%q in pieces of %d: text is %v", body, size+1, got)
		}
	})
}
