package memory

import (
	"bytes"
	"testing"
)

func TestCapacityIsAPowerOfTwoUntilItIsExact(t *testing.T) {
	for size, want := range map[int]int{0: 128, 1: 128, 128: 128, 129: 256, 2 << 20: 2 << 20, 2<<20 + 1: 2<<20 + 1} {
		for range 2 { // the second may come from the pool
			b := Get(size)
			if b.Cap() != want || cap(b.Bytes) != want || len(b.Bytes) != 0 {
				t.Errorf("Get(%d) has %d bytes and a capacity of %d, want 0 and %d", size, len(b.Bytes), b.Cap(), want)
			}
			b.Bytes = append(b.Bytes, 1)[1:]
			b.Release()
		}
	}
}

func TestGrowKeepsTheContentsAndCopiesSeldom(t *testing.T) {
	var b *Buffer
	var want []byte
	copies := 0
	for i := range 100_000 {
		grown := Grow(b, 50)
		if grown != b {
			copies++
		}
		part := bytes.Repeat([]byte{byte(i)}, 50)
		if b = grown; cap(b.Bytes)-len(b.Bytes) < len(part) {
			t.Fatalf("no room after %d bytes", len(b.Bytes))
		}
		b.Bytes, want = append(b.Bytes, part...), append(want, part...)
	}
	if !bytes.Equal(b.Bytes, want) || copies > 17 {
		t.Errorf("after %d copies, intact is %v", copies, bytes.Equal(b.Bytes, want))
	}
}

func TestChargeLastsUntilTheLastRelease(t *testing.T) {
	var account Account
	b := Get(1000)
	b.Charge(&account, 7)
	b.Retain()
	if b.Release(); account.Bytes() != 1024+7 {
		t.Errorf("with a reference left, the account has %d bytes", account.Bytes())
	}
	b.Release()
	if Get(1000).Release(); account.Bytes() != 0 { // its next user is not charged
		t.Errorf("with none left, the account has %d bytes", account.Bytes())
	}
}

func TestSecondReleasePanics(t *testing.T) {
	b := Get(4 << 20) // which no pool takes back
	b.Release()
	defer func() {
		if recover() == nil {
			t.Error("it did not")
		}
	}()
	b.Release()
}
