package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// bodyBytesMax is the most that max_message_size can allow, in Kancil or RabbitMQ.
	bodyBytesMax = 512 << 20
	// jsonLineBytesMax leaves room for a body that escaping has doubled, and for its headers.
	jsonLineBytesMax = 2*bodyBytesMax + 8<<20
)

// input yields the messages to publish. It ends after its first error.
type input = iter.Seq2[message, error]

func plainMessage(body []byte) message {
	return message{Publishing: amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}}
}

// wholeInput makes one message of all that r holds, byte for byte.
func wholeInput(r io.Reader) input {
	return func(yield func(message, error) bool) {
		body, err := io.ReadAll(io.LimitReader(r, bodyBytesMax+1))
		if len(body) > bodyBytesMax {
			err = fmt.Errorf("a message holds at most %d MiB; split the input", bodyBytesMax>>20)
		}
		m := plainMessage(body)
		m.line = 1
		yield(m, err)
	}
}

// lineInput makes a message of each line, or of the JSON object on it.
func lineInput(r io.Reader, isJSON bool) input {
	return func(yield func(message, error) bool) {
		lines, limit := decodeText(r), bodyBytesMax
		if isJSON {
			limit = jsonLineBytesMax
		}
		for number := 1; ; number++ {
			line, err := readLine(lines, limit)
			if errors.Is(err, io.EOF) {
				return
			}
			m := plainMessage(line)
			if err == nil && isJSON {
				if len(bytes.TrimSpace(line)) == 0 {
					continue
				}
				m, err = messageFromJSON(line)
			}
			m.line = number
			if !yield(m, err) || err != nil {
				return
			}
		}
	}
}

// decodeText honours a byte order mark, and otherwise changes no byte.
func decodeText(r io.Reader) *bufio.Reader {
	const bufferBytes = 64 << 10
	buffered := bufio.NewReaderSize(r, bufferBytes)
	// The decoder waits for three bytes, which would hold back a short first
	// line from a slow pipe. Every mark starts with 0xEF or more.
	first, err := buffered.Peek(1)
	if err == nil && first[0] >= 0xEF {
		return bufio.NewReaderSize(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), bufferBytes)
	}
	if errors.Is(err, io.EOF) { // a terminal reports its end only once
		buffered.Reset(bytes.NewReader(nil))
	}
	return buffered
}

// readLine returns a copy of the next line without its LF or CRLF. Unlike
// bufio.Scanner, it does not search a long line again after each read.
func readLine(r *bufio.Reader, bytesMax int) ([]byte, error) {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(line) > bytesMax+len("\r\n"):
			return nil, fmt.Errorf("the line is longer than %d MiB, which no broker accepts", bytesMax>>20)
		case err == nil:
			return bytes.TrimSuffix(line[:len(line)-1], []byte("\r")), nil
		case errors.Is(err, io.EOF) && len(line) > 0:
			return line, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}
