package stats

import (
	"slices"
	"testing"
	"time"
)

func TestARecentReadingSaysTheSameOnAnotherNode(t *testing.T) {
	whole := Reading{Values: Values{Publish: 10_000, Ready: -1}, at: 101_000}
	for second := range int64(100) {
		whole.samples = append(whole.samples, sample{1000 * second, Values{Publish: second * second}})
	}
	for _, age := range []time.Duration{0, 30 * time.Second, time.Hour} {
		data, _ := whole.Recent(age).MarshalBinary()
		var got Reading
		if err := got.UnmarshalBinary(data); err != nil {
			t.Fatal(err)
		}
		if got.Values != whole.Values || got.Rate(Publish) != whole.Rate(Publish) ||
			!slices.Equal(got.History(Publish, age, 5*time.Second), whole.History(Publish, age, 5*time.Second)) {
			t.Errorf("with the past of %v it reads otherwise: %+v", age, got)
		}
		if most := int(max(age.Seconds(), 5)); len(got.samples) > most {
			t.Errorf("the past of %v has %d samples, want at most %d", age, len(got.samples), most)
		}
	}
}

func FuzzAnAcceptedReadingCanBeUsed(f *testing.F) {
	data, _ := Reading{at: 9000, samples: []sample{{at: 8000}}, partial: true}.MarshalBinary()
	f.Add(data)
	f.Add(data[:len(data)/2+1])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Reading
		if r.UnmarshalBinary(data) != nil {
			return
		}
		r.Rate(Publish)
		if points := r.History(Publish, time.Minute, time.Second); points[0].Value != r.Values[Publish] {
			t.Errorf("its history starts with %v, want %d", points[0], r.Values[Publish])
		}
	})
}
