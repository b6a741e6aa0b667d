package wire

import (
	"encoding/binary"
	"slices"
)

// ShortStringMax is the length limit of names, keys and other short strings.
// Encoders cut a longer one, so that the frame stays well formed.
const ShortStringMax = 255

var be = binary.BigEndian

// extend lengthens b by n bytes, and also returns those. They are not zeroed.
func extend(b []byte, n int) (whole, added []byte) {
	whole = slices.Grow(b, n)[:len(b)+n]
	return whole, whole[len(b):]
}

func appendShortString(b []byte, s string) []byte {
	n := min(len(s), ShortStringMax)
	return append(append(b, byte(n)), s[:n]...)
}

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}
