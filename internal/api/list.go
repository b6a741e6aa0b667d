package api

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/pace"
)

const (
	pageSizeDefault = 100
	pageSizeMax     = 500

	// streamBytes is how much of a list is gathered for one write.
	streamBytes = 64 << 10
)

// A listing is the rows R of a list, which are cheap, and the way to make an
// item T of one. Only the rows that are returned become items.
type listing[R, T any] struct {
	rows []R
	// order is the default one, which also settles ties. Nil is that of the rows.
	order func(a, b R) int
	name  func(R) string
	item  func(R) T
	// key returns a way to read a field for sorting without making the item, or
	// nil if it knows none. It may itself be nil.
	key func(field string) func(R) sortKey
}

// itemsOf lists items that are few, or cheap to make.
func itemsOf[T any](items []T, name func(T) string) listing[T, T] {
	return listing[T, T]{rows: items, name: name, item: func(item T) T { return item }}
}

// pageCounts are the fields of a page beside its items.
type pageCounts struct {
	Page          int `json:"page"`
	PageSize      int `json:"page_size"`
	PageCount     int `json:"page_count"`
	ItemCount     int `json:"item_count" doc:"The items on this page."`
	FilteredCount int `json:"filtered_count" doc:"The items that match name."`
	TotalCount    int `json:"total_count"`
}

var listParameters = []queryParameter{
	{"page", "integer", "A page to return, from 1. Without it the response is an array of everything."},
	{"page_size", "integer", fmt.Sprintf("Items on a page: %d unless given, and at most %d.", pageSizeDefault, pageSizeMax)},
	{"name", "string", "With page, keeps the items whose name holds this text, in any case."},
	{"use_regex", "boolean", "Takes name for a regular expression, in RE2's syntax."},
	{"sort", "string", "The field to sort by. A dot reaches into an object."},
	{"sort_reverse", "boolean", "Sorts from the greatest to the least."},
	columnsParameter,
}

type listQuery struct {
	page, pageSize int // page is 0 for the whole list
	matches        func(name string) bool
	sort           string
	reverse        bool
	columns        columns
}

func parseListQuery(values url.Values) (q listQuery, err error) {
	q.sort, q.reverse = values.Get("sort"), values.Get("sort_reverse") == "true"
	if q.columns, err = parseColumns(values.Get("columns")); err != nil || values.Get("page") == "" {
		return q, err
	}
	if q.page, err = intParameter(values, "page", 0); err != nil {
		return q, err
	}
	if q.pageSize, err = intParameter(values, "page_size", pageSizeDefault); err != nil {
		return q, err
	}
	if q.page < 1 || q.pageSize < 1 || q.pageSize > pageSizeMax {
		return q, &failure{http.StatusBadRequest, "invalid_pagination_parameters",
			fmt.Sprintf("page must be at least 1, and page_size from 1 to %d", pageSizeMax)}
	}
	if name := values.Get("name"); name != "" {
		q.matches, err = nameFilter(name, values.Get("use_regex") == "true")
	}
	return q, err
}

// nameFilter ignores case.
func nameFilter(name string, isRegexp bool) (func(string) bool, error) {
	holding := func(part string) func(string) bool {
		part = strings.ToLower(part)
		return func(text string) bool { return strings.Contains(strings.ToLower(text), part) }
	}
	if !isRegexp {
		return holding(name), nil
	}
	pattern, err := regexp.Compile("(?i)" + name)
	if err != nil {
		return nil, badRequest("name: %v", err)
	}
	// Package regexp skips ahead to a literal only when case counts, and is ten
	// times slower than this test, which most names fail.
	var literals []func(string) bool
	if parsed, err := syntax.Parse(name, syntax.Perl); err == nil {
		parts := []*syntax.Regexp{parsed}
		if parsed.Op == syntax.OpConcat {
			parts = parsed.Sub
		}
		for _, part := range parts {
			if part.Op == syntax.OpLiteral {
				literals = append(literals, holding(string(part.Rune)))
			}
		}
	}
	return func(text string) bool {
		return !slices.ContainsFunc(literals, func(holds func(string) bool) bool { return !holds(text) }) && pattern.MatchString(text)
	}, nil
}

func intParameter(values url.Values, name string, fallback int) (int, error) {
	if values.Get(name) == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(values.Get(name))
	if err != nil {
		return 0, badRequest("%s: want an integer", name)
	}
	return n, nil
}

// list answers with a listing, filtered, sorted and paged as the query says.
func list[R, T any](get func(*call) (listing[R, T], error)) endpoint {
	return endpoint{
		response: reflect.TypeFor[T](),
		paged:    true,
		statuses: []int{http.StatusOK},
		query:    listParameters,
		serve: func(c *call) error {
			q, err := parseListQuery(c.query)
			if err != nil {
				return err
			}
			work, err := c.pacer.Begin(c.request.Context())
			if err != nil {
				return err
			}
			defer work.End()
			l, err := get(c)
			if err != nil {
				return err
			}
			rows, counts, err := l.choose(q)
			if err != nil {
				return err
			}
			return l.write(c, work, rows, counts, q.columns)
		},
	}
}

// choose returns the rows to show, in order. The counts are nil with no paging.
func (l listing[R, T]) choose(q listQuery) ([]R, *pageCounts, error) {
	rows := l.rows
	if q.matches != nil {
		rows = keep(rows, func(row R) bool { return q.matches(l.name(row)) })
	}
	if q.page == 0 {
		return sortedRange(rows, l.sortKey(q.sort), l.order, q.reverse, 0, len(rows)), nil, nil
	}
	pageCount := (len(rows) + q.pageSize - 1) / q.pageSize
	if q.page > max(pageCount, 1) {
		return nil, nil, &failure{http.StatusBadRequest, "page_out_of_range",
			fmt.Sprintf("there is no page %d: %d items fill %d pages of %d", q.page, len(rows), pageCount, q.pageSize)}
	}
	from := (q.page - 1) * q.pageSize
	to := min(from+q.pageSize, len(rows))
	counts := &pageCounts{q.page, q.pageSize, pageCount, to - from, len(rows), len(l.rows)}
	return sortedRange(rows, l.sortKey(q.sort), l.order, q.reverse, from, to), counts, nil
}

// sortKey returns nil for the default order.
func (l listing[R, T]) sortKey(field string) func(R) sortKey {
	if field == "" {
		return nil
	}
	if l.key != nil {
		if key := l.key(field); key != nil {
			return key
		}
	}
	path := strings.Split(field, ".")
	var item T
	return func(row R) sortKey {
		item = l.item(row)
		v := reflect.ValueOf(&item)
		for i := 0; i < len(path) && v.IsValid(); i++ {
			v = member(v, path[i])
		}
		return sortKeyOf(v)
	}
}

// write streams the items, so that a long list never lies whole in memory.
func (l listing[R, T]) write(c *call, work *pace.Stint, rows []R, counts *pageCounts, wanted columns) error {
	e := newEncoder()
	send := func() error { return e.sendTo(c) }
	closing := "]"
	if counts != nil {
		e.encode(reflect.ValueOf(counts), nil)
		e.Truncate(e.Len() - len("}"))
		e.WriteString(`,"items":`)
		closing = "]}"
	}
	e.WriteByte('[')
	var item T
	for i, row := range rows {
		if i > 0 {
			e.WriteByte(',')
		}
		if e.Len() >= streamBytes {
			if err := work.Pause(send); err != nil {
				return err
			}
		}
		item = l.item(row)
		e.encode(reflect.ValueOf(&item).Elem(), wanted)
	}
	e.WriteString(closing)
	work.End()
	return send()
}
