package keyindex

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
)

// A plain set is the reference: a map, and the live numbers in order.
type plainSet struct {
	numbers map[uint64]uint64 // by key
	live    []uint64
	next    uint64
}

func (s *plainSet) SeekLive(from uint64) uint64 {
	if i := sort.Search(len(s.live), func(i int) bool { return s.live[i] >= from }); i < len(s.live) {
		return s.live[i]
	}
	return max(from, s.next)
}

func bytesOf(key uint64) []byte { return binary.BigEndian.AppendUint64(nil, key) }

func (s *plainSet) add(x *Index, key uint64) {
	s.numbers[key], s.live = s.next, append(s.live, s.next)
	s.next++
	x.Add(bytesOf(key), s.numbers[key])
}

func (s *plainSet) remove(key uint64) {
	i, _ := slices.BinarySearch(s.live, s.numbers[key])
	s.live = slices.Delete(s.live, i, i+1)
	delete(s.numbers, key)
}

func (s *plainSet) check(t *testing.T, x *Index) {
	t.Helper()
	var candidates []uint64
	for key, number := range s.numbers {
		if candidates = x.Candidates(bytesOf(key), candidates[:0]); !slices.Contains(candidates, number) {
			t.Fatalf("key %d has number %d, and the candidates are %v", key, number, candidates)
		}
	}
}

func TestEveryLiveKeyIsACandidateWhateverTheHash(t *testing.T) {
	for name, mask := range map[string]uint32{"whole": 1<<32 - 1, "all collide": 0, "four values": 3, "high half": 0xffff0000, "low half": 0xffff} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			s := &plainSet{numbers: map[uint64]uint64{}, next: 1 << 40}
			x := New(s)
			whole := x.hash
			x.hash = func(key []byte) uint32 { return whole(key) & mask }
			mostSealed := 0
			for step := range 10_000 {
				key := random.Uint64N(300)
				if _, held := s.numbers[key]; held {
					s.remove(key)
				} else {
					s.add(x, key)
				}
				if random.IntN(40) == 0 {
					s.next += random.Uint64N(spanMax / 2) // as if many keys had come and gone
					x.Trim()
				}
				if mostSealed = max(mostSealed, len(x.sealed)); step%100 == 0 {
					s.check(t, x)
				}
			}
			for key := range s.numbers {
				s.remove(key)
			}
			if x.Trim(); mostSealed < 2 || len(x.sealed) > 0 || x.slots != nil {
				t.Errorf("of at most %d generations, %d outlive their keys, and so do %d slots", mostSealed, len(x.sealed), len(x.slots))
			}
		})
	}
}

func TestFullGenerationIsSmallAndSeldomWrong(t *testing.T) {
	const keys, strangers = spanMax + 1000, 100_000
	s := &plainSet{numbers: make(map[uint64]uint64, keys)}
	x := New(s)
	for key := range uint64(keys) {
		s.add(x, key)
	}
	s.check(t, x)
	if g := x.sealed[0]; 4*(len(g.entries)+len(g.starts)) > 9*spanMax/2 {
		t.Errorf("a generation of %d keys has %d entries and %d starts", spanMax, len(g.entries), len(g.starts))
	}
	wrong := 0
	for key := range uint64(strangers) {
		wrong += min(1, len(x.Candidates(bytesOf(keys+key), nil)))
	}
	if wrong > strangers/1000 { // 18 are expected
		t.Errorf("%d of %d new keys have candidates", wrong, strangers)
	}
}
