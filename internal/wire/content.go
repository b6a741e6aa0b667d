package wire

// ContentHeaderOverhead is the size of a content header's payload beyond its
// properties:
//
//	class (2) | weight, always 0 (2) | body size (8) | properties
const ContentHeaderOverhead = 12

// ParseContentHeader splits the payload of a content header frame. The
// properties are borrowed, and [Properties.Parse] has yet to check them.
func ParseContentHeader(payload []byte) (class uint16, bodySize uint64, properties []byte, err error) {
	if len(payload) < ContentHeaderOverhead+propertyFlagsSize {
		return 0, 0, nil, errShortContentHeader
	}
	return be.Uint16(payload), be.Uint64(payload[4:]), payload[ContentHeaderOverhead:], nil
}

var errShortContentHeader error = &Error{FrameError, "content header is shorter than its 14 fixed bytes"}

// AppendContentHeader appends a content header frame of the basic class.
// The properties are flags and list, as [Properties.Raw] returns them; empty
// stands for none.
func AppendContentHeader(b []byte, channel uint16, bodySize uint64, properties []byte) []byte {
	const fixed = frameHeaderSize + ContentHeaderOverhead
	b, f := extend(b, fixed+max(len(properties), propertyFlagsSize)+1)
	putEnvelope(f, FrameHeader, channel)
	be.PutUint32(f[frameHeaderSize:], ClassBasic<<16)
	be.PutUint64(f[frameHeaderSize+4:], bodySize)
	be.PutUint16(f[fixed:], 0)
	copy(f[fixed:], properties)
	return b
}

// AppendBody appends body as frames of at most frameMax bytes each, overhead
// included. An empty body takes no frame. A frameMax of 0 means no limit.
func AppendBody(b []byte, channel uint16, body []byte, frameMax int) []byte {
	if len(body) == 0 {
		return b
	}
	payloadMax, frames := len(body), 1
	if frameMax > FrameOverhead && len(body) > frameMax-FrameOverhead {
		payloadMax = frameMax - FrameOverhead
		frames = (len(body) + payloadMax - 1) / payloadMax
	}
	b, f := extend(b, len(body)+frames*FrameOverhead)
	for len(body) > 0 {
		n := min(len(body), payloadMax)
		putEnvelope(f[:n+FrameOverhead], FrameBody, channel)
		copy(f[frameHeaderSize:], body[:n])
		f, body = f[n+FrameOverhead:], body[n:]
	}
	return b
}
