package wire

// AppendOverlaid appends p's encoding to dst with each property that upper has
// in place of p's own.
func (p *Properties) AppendOverlaid(dst []byte, upper *Properties) []byte {
	dst = be.AppendUint16(dst, p.flags|upper.flags)
	for property := range propertyCount {
		from := p
		if upper.Has(property) {
			from = upper
		}
		if from.Has(property) {
			dst = append(dst, from.raw[from.offsets[property]:from.offsetFrom(property+1)]...)
		}
	}
	return dst
}
