package wal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/kancilmq/kancil/internal/vfs"
)

// Every file starts with a header, and frames follow. Integers are little-endian.
//
//	 0 +-----------------------------------+
//	   | magic "KANCILWL"                  |
//	 8 +--------+--------+-----------------+
//	   | version| kind   | id              |
//	16 +--------+--------+-----------------+
//	   | salt                              |
//	24 +-----------------------------------+
//	   | first                             |
//	32 +-----------------------------------+
//	   | last                              |
//	40 +-----------------------------------+
//	   | synced                            |
//	48 +-----------------+-----------------+
//	   | next            | previous        |
//	56 +-----------------+-----------------+
//	   | previousBytes   | CRC32C of 0..59 |
//	64 +-----------------+-----------------+
//
// The magic, version and checksum keep their places in every version, so that a
// newer file can be told from a damaged one. A log file's header is rewritten in
// place, which is atomic because it lies within one sector.
const (
	headerBytes   = 64
	headerMagic   = "KANCILWL"
	formatVersion = 1
)

type fileKind uint16

const (
	kindLog fileKind = iota + 1
	kindPack
	kindCheckpoint
)

type header struct {
	kind fileKind
	id   FileID // zero in a checkpoint
	salt salt

	// The file is known to be sound up to the offset synced. In an active log
	// file more may follow; any other file ends there.
	synced int64

	// The first and last records before synced. A checkpoint's last is its index.
	first, last Index

	// The log file that follows, or zero until this one is sealed. In a
	// checkpoint, an ID above all that it can name.
	next FileID

	// The log file that came before, and where its records end.
	previous      FileID
	previousBytes uint32
}

// A salt is drawn for each use of a file. It keeps the frames of an earlier use,
// and imitations inside a message's body, from passing for the file's own.
type salt uint64

func newSalt() salt {
	var b [8]byte
	_, _ = rand.Read(b[:]) // documented never to fail
	return salt(le.Uint64(b[:]))
}

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func (h header) encode() []byte {
	b := append(make([]byte, 0, headerBytes), headerMagic...)
	b = le.AppendUint16(b, formatVersion)
	b = le.AppendUint16(b, uint16(h.kind))
	b = le.AppendUint32(b, uint32(h.id))
	b = le.AppendUint64(b, uint64(h.salt))
	b = le.AppendUint64(b, uint64(h.first))
	b = le.AppendUint64(b, uint64(h.last))
	b = le.AppendUint64(b, uint64(h.synced))
	b = le.AppendUint32(b, uint32(h.next))
	b = le.AppendUint32(b, uint32(h.previous))
	b = le.AppendUint32(b, h.previousBytes)
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeHeader(path string, b []byte) (header, error) {
	if len(b) < headerBytes || string(b[:8]) != headerMagic ||
		le.Uint32(b[60:]) != crc32.Checksum(b[:60], castagnoli) {
		return header{}, damaged(path, 0, "the header is unreadable")
	}
	if version := le.Uint16(b[8:]); version != formatVersion {
		return header{}, fmt.Errorf("%w: %s has format %d and this program reads format %d; "+
			"run the release that wrote it, or a later one", ErrVersion, path, version, formatVersion)
	}
	h := header{
		kind:          fileKind(le.Uint16(b[10:])),
		id:            FileID(le.Uint32(b[12:])),
		salt:          salt(le.Uint64(b[16:])),
		first:         Index(le.Uint64(b[24:])),
		last:          Index(le.Uint64(b[32:])),
		synced:        int64(le.Uint64(b[40:])),
		next:          FileID(le.Uint32(b[48:])),
		previous:      FileID(le.Uint32(b[52:])),
		previousBytes: le.Uint32(b[56:]),
	}
	if h.synced < headerBytes {
		return header{}, damaged(path, 0, "the header gives an impossible length")
	}
	return h, nil
}

// readHeader reads a file's header and checks that it is the one expected.
func readHeader(file vfs.File, path string, kind fileKind, id FileID) (header, error) {
	var b [headerBytes]byte
	n, err := file.ReadAt(b[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	h, err := decodeHeader(path, b[:n])
	if err == nil && (h.kind != kind || h.id != id) {
		return header{}, damaged(path, 0, "the header belongs to another file")
	}
	return h, err
}

func writeHeader(file vfs.File, h header) error {
	_, err := file.WriteAt(h.encode(), 0)
	return err
}
