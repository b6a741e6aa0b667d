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
	number float64
	text   string
}

// absentKey puts items that lack the field before all others.
var absentKey = sortKey{number: math.Inf(-1)}

func sortKeyOf(v reflect.Value) sortKey {
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
		return absentKey
	case v.CanInt():
		return sortKey{number: float64(v.Int())}
	case v.CanUint():
		return sortKey{number: float64(v.Uint())}
	case v.CanFloat():
		return sortKey{number: v.Float()}
	case v.Kind() == reflect.String:
		return sortKey{text: v.String()}
	}
	var key sortKey
	if data, _ := json.Marshal(v.Interface()); json.Unmarshal(data, &key.number) != nil {
		key.text = string(data)
	}
	return key
}

// ranked is a row's key and its place in the default order, which settles ties.
type ranked struct {
	sortKey
	index int
}

func compareRanked(a, b ranked) int {
	if a.number != b.number {
		return cmp.Compare(a.number, b.number)
	}
	if order := strings.Compare(a.text, b.text); order != 0 {
		return order
	}
	return a.index - b.index
}

// sortedRange returns the rows at [from, to) of the order that key gives, or
// of their own if it is nil. It sorts only those, so a page costs linear time.
func sortedRange[R any](rows []R, key func(R) sortKey, reverse bool, from, to int) []R {
	if reverse {
		from, to = len(rows)-to, len(rows)-from
	}
	chosen := slices.Clone(rows[from:to])
	if key != nil {
		ranks := make([]ranked, len(rows))
		for i, row := range rows {
			ranks[i] = ranked{key(row), i}
		}
		gatherLeast(ranks, to)
		gatherLeast(ranks[:to], from)
		slices.SortFunc(ranks[from:to], compareRanked)
		for i := range chosen {
			chosen[i] = rows[ranks[from+i].index]
		}
	}
	if reverse {
		slices.Reverse(chosen)
	}
	return chosen
}

// gatherLeast moves the n least ranks to the front, by quickselect. No two
// ranks are equal and pivots are random, so no input is slow.
func gatherLeast(ranks []ranked, n int) {
	for 0 < n && n < len(ranks) {
		last, chosen := len(ranks)-1, rand.IntN(len(ranks))
		ranks[chosen], ranks[last] = ranks[last], ranks[chosen]
		less := 0
		for i := range last {
			if compareRanked(ranks[i], ranks[last]) < 0 {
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
