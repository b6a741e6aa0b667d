package api

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/kancilmq/kancil/internal/catalog"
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
	// alias, unless it is nil, gives a second name that a search matches, or "".
	alias func(R) string
	item  func(R) T
	// key returns a way to read a field for sorting without making the item, or
	// nil if it knows none. It may itself be nil.
	key func(field string) func(R) sortKey
	// prepare, unless it is nil, is told once of all the rows that may become items.
	prepare func([]R)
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
			var item T
			return c.writeList(work, counts, len(rows), func(e *encoder, i int) {
				item = l.item(rows[i])
				e.encode(reflect.ValueOf(&item).Elem(), q.columns)
			})
		},
	}
}

func (l listing[R, T]) matching(q listQuery) []R {
	if q.matches == nil {
		return l.rows
	}
	return keep(l.rows, func(row R) bool {
		if q.matches(l.name(row)) {
			return true
		}
		return l.alias != nil && l.alias(row) != "" && q.matches(l.alias(row))
	})
}

// bounds returns which of the matching rows to show. The counts are nil with no paging.
func (q listQuery) bounds(matching, total int) (from, to int, counts *pageCounts, err error) {
	if q.page == 0 {
		return 0, matching, nil, nil
	}
	pageCount := (matching + q.pageSize - 1) / q.pageSize
	if q.page > max(pageCount, 1) {
		return 0, 0, nil, &failure{http.StatusBadRequest, "page_out_of_range",
			fmt.Sprintf("there is no page %d: %d items fill %d pages of %d", q.page, matching, pageCount, q.pageSize)}
	}
	from = (q.page - 1) * q.pageSize
	to = min(from+q.pageSize, matching)
	return from, to, &pageCounts{q.page, q.pageSize, pageCount, to - from, matching, total}, nil
}

// choose returns the rows to show, in order.
func (l listing[R, T]) choose(q listQuery) ([]R, *pageCounts, error) {
	rows := l.matching(q)
	from, to, counts, err := q.bounds(len(rows), len(l.rows))
	if err != nil {
		return nil, nil, err
	}
	if byItem := q.sort != "" && (l.key == nil || l.key(q.sort) == nil); byItem && l.prepare != nil {
		l.prepare(rows)
		l.prepare = nil
	}
	if rows = sortedRange(rows, l.sortKey(q.sort), l.order, q.reverse, from, to); l.prepare != nil {
		l.prepare(rows)
	}
	return rows, counts, nil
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

// writeList streams the items, so that a long list never lies whole in memory.
func (c *call) writeList(work *pace.Stint, counts *pageCounts, count int, encodeItem func(e *encoder, i int)) error {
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
	for i := 0; i < count && e.err == nil; i++ {
		if i > 0 {
			e.WriteByte(',')
		}
		if e.Len() >= streamBytes {
			if err := work.Pause(send); err != nil {
				return err
			}
		}
		encodeItem(e, i)
	}
	e.WriteString(closing)
	work.End()
	return send()
}

// In a cluster each node has some of the rows of a merged list. It filters and sorts
// them, and encodes a portion, and the node that was asked merges those as they arrive.
// A portion starts at the top. For a later page, a round that moves only the mark
// of every markStride-th row first finds a start just before that page.
const (
	markStride     = 64
	portionInquiry = "portion"
)

// A mark is where a row stands among those of all nodes.
type mark struct {
	Key   sortKey
	Place place
	Node  string
}

func (q listQuery) compare(a, b mark) int {
	order := cmp.Or(compareKeys(a.Key, b.Key), comparePlaces(a.Place, b.Place), strings.Compare(a.Node, b.Node))
	if q.reverse {
		return -order
	}
	return order
}

// A portion says which of its matching rows a node is to send.
type portion struct {
	Homes     []catalog.Home // whose queues it lists
	After     *mark          // nil for the top
	Limit     int
	OnlyMarks bool
}

// A share is what a node lists of the things that all know of. The node that was
// asked settles it, so that each is listed once, also while a leader changes.
type share struct {
	homes []catalog.Home
	// rest is set on that node. It lists all but those homes, and the nodes that have not answered.
	rest     bool
	answered []string
}

func (s *share) covers(home catalog.Home) bool { return slices.Contains(s.homes, home) != s.rest }

// portionCounts come before the entries of a portion.
type portionCounts struct {
	Total, Matching int
	Before          int // the matching rows that precede it
	Entries         int
}

type entry struct {
	Mark mark
	Item []byte // as JSON, with the wanted columns
}

// A feed is a portion that is being read.
type feed struct {
	portionCounts
	read   func(*entry) error
	head   entry
	loaded bool // head is yet to be taken
}

// A merger lists rows that are spread over the nodes.
type merger[R, T any] struct {
	get   func(*call) (listing[R, T], error)
	place func(R) place
}

// merged is list for those. A listing needs an order only as a quicker way to compare places.
func merged[R, T any](get func(*call) (listing[R, T], error), placeOf func(R) place) endpoint {
	m := merger[R, T]{place: placeOf, get: func(c *call) (listing[R, T], error) {
		l, err := get(c)
		if l.order == nil {
			l.order = func(a, b R) int { return comparePlaces(placeOf(a), placeOf(b)) }
		}
		return l, err
	}}
	e := list(m.get)
	alone := e.serve
	e.serve = func(c *call) error {
		if c.node == nil {
			return alone(c)
		}
		switch q, err := parseListQuery(c.query); {
		case err != nil:
			return err
		case c.inquiry == portionInquiry:
			return m.sendPortion(c, q)
		default:
			return m.merge(c, q)
		}
	}
	return e
}

// ownFeed begins a stint, which the caller must end if there is no error.
func (m merger[R, T]) ownFeed(c *call, q listQuery, p portion) (*feed, *pace.Stint, error) {
	work, err := c.pacer.Begin(c.request.Context())
	if err != nil {
		return nil, nil, err
	}
	l, err := m.get(c)
	if err != nil {
		work.End()
		return nil, nil, err
	}
	rows, key := l.matching(q), l.sortKey(q.sort)
	markOf := func(row R) mark {
		at := mark{Place: m.place(row), Node: c.options.Node}
		if key != nil {
			at.Key = key(row)
		}
		return at
	}
	f := &feed{portionCounts: portionCounts{Total: len(l.rows), Matching: len(rows)}}
	if p.After != nil {
		rows = keep(rows, func(row R) bool { return q.compare(markOf(row), *p.After) > 0 })
	}
	f.Before = f.Matching - len(rows)
	rows = sortedRange(rows, key, l.order, q.reverse, 0, min(p.Limit, len(rows)))
	stride, e := 1, newEncoder()
	if p.OnlyMarks {
		stride = markStride
	}
	var item T
	f.Entries, f.read = len(rows)/stride, func(into *entry) error {
		row := rows[stride-1]
		if e.Reset(); !p.OnlyMarks {
			item = l.item(row)
			e.encode(reflect.ValueOf(&item).Elem(), q.columns)
		}
		rows, *into = rows[stride:], entry{markOf(row), e.Bytes()}
		return e.err
	}
	return f, work, nil
}

func (m merger[R, T]) sendPortion(c *call, q listQuery) error {
	p, err := questionOf[portion](c)
	if err != nil {
		return err
	}
	c.share = share{homes: p.Homes}
	f, work, err := m.ownFeed(c, q, p)
	if err != nil {
		return err
	}
	defer work.End()
	buffer := newEncoder()
	send, out := func() error { return buffer.sendTo(c) }, gob.NewEncoder(buffer)
	for err = out.Encode(f.portionCounts); f.Entries > 0 && err == nil; f.Entries-- {
		if err = cmp.Or(f.read(&f.head), out.Encode(&f.head)); err == nil && buffer.Len() >= streamBytes {
			err = work.Pause(send)
		}
	}
	if work.End(); err != nil {
		return err
	}
	return send()
}

// feeds opens a portion on every node that answers, and begins a stint as ownFeed does.
func (m merger[R, T]) feeds(c *call, q listQuery, p portion) (all []*feed, work *pace.Stint, err error) {
	homes := c.homesByNode()
	c.share = share{rest: true}
	for _, a := range inquire[portion, portionCounts](c, portionInquiry, func(node string) portion { p.Homes = homes[node]; return p }) {
		c.share.homes, c.share.answered = append(c.share.homes, homes[a.node]...), append(c.share.answered, a.node)
		all = append(all, &feed{portionCounts: a.value, read: func(into *entry) error {
			*into = entry{Item: into.Item[:0]} // gob leaves alone what is zero
			if err := a.rest.Decode(into); err != nil {
				return errors.Join(unanswered(a.node), err)
			}
			return nil
		}})
	}
	own, work, err := m.ownFeed(c, q, p)
	return append(all, own), work, err
}

// takeLeast returns the next entry of some feeds, which is valid until the next call.
func (q listQuery) takeLeast(feeds []*feed) (*entry, error) {
	var least *feed
	for _, f := range feeds {
		if !f.loaded && f.Entries > 0 {
			if err := f.read(&f.head); err != nil {
				return nil, err
			}
			f.Entries, f.loaded = f.Entries-1, true
		}
		if f.loaded && (least == nil || q.compare(f.head.Mark, least.head.Mark) < 0) {
			least = f
		}
	}
	least.loaded = false
	return &least.head, nil
}

func sumOf(feeds []*feed) (sum portionCounts) {
	for _, f := range feeds {
		sum = portionCounts{sum.Total + f.Total, sum.Matching + f.Matching, sum.Before + f.Before, sum.Entries + f.Entries}
	}
	return sum
}

// portionFor returns one that holds whatever a node has of the query's page.
func (m merger[R, T]) portionFor(c *call, q listQuery) (p portion, err error) {
	if q.page == 0 {
		return portion{Limit: math.MaxInt}, nil
	}
	from := (min(q.page, math.MaxInt32/pageSizeMax) - 1) * q.pageSize
	p.Limit = from + q.pageSize
	// Up to the nth mark lie n strides of rows, and less than one more on each other node.
	marks := from/markStride - len(c.peers())
	if marks <= 0 {
		return p, nil
	}
	feeds, work, err := m.feeds(c, q, portion{Limit: from, OnlyMarks: true})
	if err != nil {
		return p, err
	}
	defer work.End()
	for range min(marks, sumOf(feeds).Entries) {
		least, err := q.takeLeast(feeds)
		if err != nil {
			return p, err
		}
		p.After, p.Limit = new(least.Mark), p.Limit-markStride
	}
	return p, nil
}

func (m merger[R, T]) merge(c *call, q listQuery) error {
	p, err := m.portionFor(c, q)
	if err != nil {
		return err
	}
	feeds, work, err := m.feeds(c, q, p)
	if err != nil {
		return err
	}
	defer work.End()
	sum := sumOf(feeds)
	from, to, counts, err := q.bounds(sum.Matching, sum.Total)
	// The bounds are only for rows that have come or gone between the two rounds.
	skip := min(max(from-sum.Before, 0), sum.Entries)
	count := min(to-from, sum.Entries-skip)
	for ; skip > 0 && err == nil; skip-- {
		_, err = q.takeLeast(feeds)
	}
	if err != nil {
		return err
	}
	if counts != nil {
		counts.ItemCount = count
	}
	return c.writeList(work, counts, count, func(e *encoder, _ int) {
		var least *entry
		if least, e.err = q.takeLeast(feeds); e.err == nil {
			e.Write(least.Item)
		}
	})
}
