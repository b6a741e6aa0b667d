// Package framed cuts a stream into frames, each behind a length of four bytes.
//
// Invariant: a reader takes no byte beyond its frame, so that other protocols can follow.
package framed

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

const (
	headerBytes = 4
	// BytesMax has room for the largest record of a journal, and for the list of a terabyte's files.
	BytesMax = 32 << 20
)

// Append adds a frame, whose contents fill appends.
func Append(b []byte, fill func([]byte) []byte) []byte {
	start := len(b)
	b = fill(append(b, make([]byte, headerBytes)...))
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-headerBytes))
	return b
}

// Read returns the contents of the next frame, in memory of their own.
func Read(r io.Reader) ([]byte, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size > BytesMax {
		return nil, fmt.Errorf("a frame of %d bytes exceeds the limit of %d", size, BytesMax)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}

// WriteJSON writes a value as one frame.
func WriteJSON[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(Append(nil, func(b []byte) []byte { return append(b, data...) }))
	}
	return err
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](r io.Reader) (value T, err error) {
	data, err := Read(r)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}
