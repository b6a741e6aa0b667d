package metrics

import (
	"encoding/binary"

	"github.com/kancilmq/kancil/internal/memory"
)

const tapeChunkBytes = 16 << 10

// A tape is records, each after its length. Its chunks are pooled, since garbage
// would have the collector go through every queue while messages wait.
type tape []*memory.Buffer

func (t *tape) add(record []byte) {
	size := binary.MaxVarintLen32 + len(record)
	if n := len(*t); n == 0 || (*t)[n-1].Cap()-len((*t)[n-1].Bytes) < size {
		*t = append(*t, memory.Get(max(size, tapeChunkBytes)))
	}
	last := (*t)[len(*t)-1]
	last.Bytes = append(binary.AppendUvarint(last.Bytes, uint64(len(record))), record...)
}

func (t tape) release() {
	for _, chunk := range t {
		chunk.Release()
	}
}

// A reel reads a tape.
type reel struct {
	chunk []byte
	rest  tape
}

// next returns a record that is valid until the tape is released, or nil at the end.
func (r *reel) next() []byte {
	if len(r.chunk) == 0 {
		if len(r.rest) == 0 {
			return nil
		}
		r.chunk, r.rest = r.rest[0].Bytes, r.rest[1:]
	}
	size, n := binary.Uvarint(r.chunk)
	record := r.chunk[n:][:size]
	r.chunk = r.chunk[n:][size:]
	return record
}
