package wire

import "strconv"

// ProtocolHeader is what a client sends first, and what a server answers
// to a header that it does not support.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// A frame is laid out as
//
//	type (1) | channel (2) | payload size (4) | payload | FrameEnd (1)
const (
	// FrameOverhead is the size of a frame beyond its payload.
	FrameOverhead = frameHeaderSize + 1
	// FrameEnd is the last byte of every frame.
	FrameEnd = 0xCE
	// FrameMinSize is the frame size that every peer must accept.
	FrameMinSize = 4096

	frameHeaderSize = 7
)

// FrameType says what a frame's payload is.
type FrameType uint8

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

// String names the type for messages.
func (t FrameType) String() string {
	switch t {
	case FrameMethod:
		return "method"
	case FrameHeader:
		return "content header"
	case FrameBody:
		return "content body"
	case FrameHeartbeat:
		return "heartbeat"
	}
	return "type " + strconv.Itoa(int(t))
}

// Frame is one parsed frame.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte // borrowed from the input of Parse
}

// Parse reads the frame at the start of b and returns its size, or 0 and no
// error if b holds only part of it. An unknown type or a payload larger than
// payloadMax is reported from the first seven bytes, so a caller never
// buffers a frame that would be refused.
func (f *Frame) Parse(b []byte, payloadMax int) (n int, err error) {
	if len(b) < frameHeaderSize {
		return 0, nil
	}
	t, size := FrameType(b[0]), be.Uint32(b[3:])
	if t-FrameMethod > FrameBody-FrameMethod && t != FrameHeartbeat {
		return 0, Errorf(FrameError, "unknown frame type %d", b[0])
	}
	if int64(size) > int64(payloadMax) {
		return 0, Errorf(FrameError, "frame too large: %s frame with a payload of %d bytes, limit %d", t, size, payloadMax)
	}
	if int(size) > len(b)-FrameOverhead {
		return 0, nil
	}
	end := frameHeaderSize + int(size)
	if b[end] != FrameEnd {
		return 0, Errorf(FrameError, "invalid frame end marker %d after a %s frame with a payload of %d bytes", b[end], t, size)
	}
	f.Type, f.Channel, f.Payload = t, be.Uint16(b[1:]), b[frameHeaderSize:end:end]
	return end + 1, nil
}

// putEnvelope fills in all of a frame but its payload.
func putEnvelope(frame []byte, t FrameType, channel uint16) {
	// One store for the header; its eighth byte belongs to what is written next.
	be.PutUint64(frame, uint64(t)<<56|uint64(channel)<<40|uint64(uint32(len(frame)-FrameOverhead))<<8)
	frame[len(frame)-1] = FrameEnd
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(b []byte) []byte {
	return append(b, byte(FrameHeartbeat), 0, 0, 0, 0, 0, 0, FrameEnd)
}
