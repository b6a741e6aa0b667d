package wire

import "math/bits"

// AppendWithHeaders appends p's encoding with other headers to dst, which
// must not overlap p. Nil headers are left out; empty ones are present.
func (p *Properties) AppendWithHeaders(dst []byte, headers Table) []byte {
	if headers == nil {
		return p.AppendWithout(dst, PropertyHeaders)
	}
	dst, value := p.splice(dst, PropertyHeaders, 4+len(headers))
	be.PutUint32(value, uint32(len(headers)))
	copy(value[4:], headers)
	return dst
}

// AppendWithText appends p's encoding to dst with one short string property
// set to text. It panics if the property is of another type.
func (p *Properties) AppendWithText(dst []byte, property Property, text string) []byte {
	if !property.isText() {
		panic("wire: AppendWithText needs a property that is a short string")
	}
	n := min(len(text), ShortStringMax)
	dst, value := p.splice(dst, property, 1+n)
	value[0] = byte(n)
	copy(value[1:], text)
	return dst
}

// AppendWithDeliveryMode appends p's encoding to dst with the delivery mode set.
func (p *Properties) AppendWithDeliveryMode(dst []byte, mode uint8) []byte {
	dst, value := p.splice(dst, PropertyDeliveryMode, 1)
	value[0] = mode
	return dst
}

// AppendWithPriority appends p's encoding to dst with the priority set.
func (p *Properties) AppendWithPriority(dst []byte, priority uint8) []byte {
	dst, value := p.splice(dst, PropertyPriority, 1)
	value[0] = priority
	return dst
}

// AppendWithTimestamp appends p's encoding to dst with the timestamp set.
func (p *Properties) AppendWithTimestamp(dst []byte, seconds int64) []byte {
	dst, value := p.splice(dst, PropertyTimestamp, 8)
	be.PutUint64(value, uint64(seconds))
	return dst
}

// AppendWithout appends p's encoding to dst with one property left out.
func (p *Properties) AppendWithout(dst []byte, property Property) []byte {
	dst, _ = p.splice(dst, property, 0)
	return dst
}

// splice appends p's encoding with a gap of size bytes in place of one
// property, and returns the gap too. A size of 0 makes the property absent.
func (p *Properties) splice(dst []byte, property Property, size int) (whole, gap []byte) {
	var before, after []byte
	if p.flags != 0 {
		before, after = p.raw[propertyFlagsSize:p.offsetFrom(property)], p.raw[p.offsetFrom(property+1):]
	}
	flags := p.flags &^ property.flag()
	if size > 0 {
		flags |= property.flag()
	}
	whole, added := extend(dst, propertyFlagsSize+len(before)+size+len(after))
	be.PutUint16(added, flags)
	gap = added[propertyFlagsSize+copy(added[propertyFlagsSize:], before):]
	copy(gap[size:], after)
	return whole, gap[:size]
}

// offsetFrom returns where the first property at or after the given one starts.
func (p *Properties) offsetFrom(property Property) int {
	rest := p.flags & (0xFFFF >> property)
	if rest == 0 {
		return len(p.raw)
	}
	return int(p.offsets[bits.LeadingZeros16(rest)])
}
