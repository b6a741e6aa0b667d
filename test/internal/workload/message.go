package workload

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
)

// A body is a checksum of the rest, the publisher, the sequence number and noise.
const headBytes = 12

func encode(id messageID, bodyBytes int) []byte {
	body := make([]byte, max(bodyBytes, headBytes))
	binary.BigEndian.PutUint32(body[4:], uint32(id.publisher))
	binary.BigEndian.PutUint32(body[8:], id.sequence)
	var seed [32]byte
	copy(seed[:], body[:headBytes])
	_, _ = rand.NewChaCha8(seed).Read(body[headBytes:]) // never fails
	binary.BigEndian.PutUint32(body, crc32.ChecksumIEEE(body[4:]))
	return body
}

// decode returns an id that nobody has published if the body is damaged.
func decode(body []byte) messageID {
	if len(body) < headBytes || binary.BigEndian.Uint32(body) != crc32.ChecksumIEEE(body[4:]) {
		return messageID{}
	}
	return messageID{session(binary.BigEndian.Uint32(body[4:])), binary.BigEndian.Uint32(body[8:])}
}
