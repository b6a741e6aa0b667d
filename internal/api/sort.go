package api

import (
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
)

// A sortKey is a field's value: a number, or text with the number 0.
type sortKey struct {
	Number float64
	Text   string
}

func compareKeys(a, b sortKey) int {
	if a.Number != b.Number {
		return cmp.Compare(a.Number, b.Number)
	}
	return strings.Compare(a.Text, b.Text)
}

// A place is where a row stands in a list's default order, in terms that hold on every node.
type place [5]sortKey

func placeOf(texts ...string) (p place) {
	for i, text := range texts {
		p[i].Text = text
	}
	return p
}

func comparePlaces(a, b place) int { return slices.CompareFunc(a[:], b[:], compareKeys) }

// absentKey puts items that lack the field before all others.
var absentKey = sortKey{Number: math.Inf(-1)}

func sortKeyOf(v reflect.Value) sortKey {
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
		return absentKey
	case v.CanInt():
		return sortKey{Number: float64(v.Int())}
	case v.CanUint():
		return sortKey{Number: float64(v.Uint())}
	case v.CanFloat():
		return sortKey{Number: v.Float()}
	case v.Kind() == reflect.String:
		return sortKey{Text: v.String()}
	}
	var key sortKey
	if data, _ := json.Marshal(v.Interface()); json.Unmarshal(data, &key.Number) != nil {
		key.Text = string(data)
	}
	return key
}

// ranked is a row's key and its index.
type ranked struct {
	sortKey
	index int
}

// sortedRange returns the rows at [from, to) when they are sorted by key, then
// by order, then as they are; either function may be nil. It sorts only those
// rows, so a page costs linear time.
func sortedRange[R any](rows []R, key func(R) sortKey, order func(a, b R) int, reverse bool, from, to int) []R {
	if reverse {
		from, to = len(rows)-to, len(rows)-from
	}
	ranks := make([]ranked, len(rows))
	for i := range rows {
		if ranks[i].index = i; key != nil {
			ranks[i].sortKey = key(rows[i])
		}
	}
	compare := func(a, b ranked) int {
		result := compareKeys(a.sortKey, b.sortKey)
		if result == 0 && order != nil {
			result = order(rows[a.index], rows[b.index])
		}
		if result == 0 {
			return a.index - b.index
		}
		return result
	}
	// The end that is nearer to an end of the list leaves less for the second pass.
	if from < len(rows)-to {
		gatherLeast(ranks, to, compare)
		gatherLeast(ranks[:to], from, compare)
	} else {
		gatherLeast(ranks, from, compare)
		gatherLeast(ranks[from:], to-from, compare)
	}
	slices.SortFunc(ranks[from:to], compare)
	chosen := each(ranks[from:to], func(r ranked) R { return rows[r.index] })
	if reverse {
		slices.Reverse(chosen)
	}
	return chosen
}

// gatherLeast moves the n least ranks to the front, by quickselect. No two
// ranks are equal and pivots are random, so no input is slow.
func gatherLeast(ranks []ranked, n int, compare func(a, b ranked) int) {
	for 0 < n && n < len(ranks) {
		last, chosen := len(ranks)-1, pivotFor(ranks, n, compare)
		ranks[chosen], ranks[last] = ranks[last], ranks[chosen]
		less := 0
		for i := range last {
			if compare(ranks[i], ranks[last]) < 0 {
				ranks[i], ranks[less] = ranks[less], ranks[i]
				less++
			}
		}
		ranks[less], ranks[last] = ranks[last], ranks[less]
		if n <= less {
			ranks = ranks[:less]
		} else {
			ranks, n = ranks[less+1:], n-less-1
		}
	}
}

// pivotFor aims, with a sample, just to the middle's side of the nth rank. The
// first or the last page then takes little more than one pass.
func pivotFor(ranks []ranked, n int, compare func(a, b ranked) int) int {
	const size, margin = 64, 3
	if len(ranks) < 16*size {
		return rand.IntN(len(ranks))
	}
	var sample [size]int
	for i := range sample {
		sample[i] = rand.IntN(len(ranks))
	}
	slices.SortFunc(sample[:], func(a, b int) int { return compare(ranks[a], ranks[b]) })
	if at := n * size / len(ranks); at >= size/2 {
		return sample[at-margin]
	}
	return sample[n*size/len(ranks)+margin]
}
