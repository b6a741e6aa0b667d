package stats

import (
	"encoding/binary"
	"errors"
	"sort"
	"time"
)

// Recent returns the reading with only the past that its rates need, and its
// history as far as an age.
func (r Reading) Recent(age time.Duration) Reading {
	from := r.at - max(age.Milliseconds(), rateMillis)
	if i := sort.Search(len(r.samples), func(i int) bool { return r.samples[i].at > from }); i > 1 {
		r.samples, r.partial = r.samples[i-1:], true
	}
	return r
}

// MarshalBinary is for another node. It writes a byte that says whether the past
// is partial, then the present and each sample as varints: a time and the values.
func (r Reading) MarshalBinary() ([]byte, error) {
	data := []byte{0}
	if r.partial {
		data[0] = 1
	}
	for _, s := range append([]sample{{r.at, r.Values}}, r.samples...) {
		data = binary.AppendVarint(data, s.at)
		for _, value := range s.values {
			data = binary.AppendVarint(data, value)
		}
	}
	return data, nil
}

var errMalformed = errors.New("a meter's reading is malformed; do all nodes run one release?")

// UnmarshalBinary undoes MarshalBinary.
func (r *Reading) UnmarshalBinary(data []byte) error {
	var numbers []int64
	for rest := data[min(1, len(data)):]; len(rest) > 0; {
		number, n := binary.Varint(rest)
		if n <= 0 {
			return errMalformed
		}
		numbers, rest = append(numbers, number), rest[n:]
	}
	var all []sample
	for ; len(numbers) > int(Figures); numbers = numbers[1+Figures:] {
		all = append(all, sample{numbers[0], Values(numbers[1:])})
	}
	if len(numbers) > 0 || len(all) == 0 || data[0] != 0 && len(all) == 1 {
		return errMalformed
	}
	*r = Reading{Values: all[0].values, at: all[0].at, samples: all[1:], partial: data[0] != 0}
	return nil
}
