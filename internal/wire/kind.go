package wire

import "fmt"

// Kind is the byte that gives the type of a field value. The letters are
// RabbitMQ's, which differ from the specification's.
type Kind byte

// The kinds of field value.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTimestamp Kind = 'T'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'

	// KindSpecInt64 is the specification's letter for KindInt64. RabbitMQ reads it too.
	KindSpecInt64 Kind = 'L'
)

var kindNames = map[Kind]string{
	KindBool: "bool", KindInt8: "byte", KindUint8: "unsignedbyte",
	KindInt16: "short", KindUint16: "unsignedshort",
	KindInt32: "signedint", KindUint32: "unsignedint",
	KindInt64: "long", KindSpecInt64: "long",
	KindFloat32: "float", KindFloat64: "double", KindDecimal: "decimal",
	KindString: "longstr", KindBytes: "binary", KindArray: "array",
	KindTimestamp: "timestamp", KindTable: "table", KindVoid: "void",
}

// String returns the name that RabbitMQ's error texts use for the kind.
func (k Kind) String() string {
	if name, ok := kindNames[k]; ok {
		return name
	}
	return fmt.Sprintf("unknown (0x%02x)", byte(k))
}

// lengthPrefixed marks, in encodedSizes, a kind whose data follows a 32-bit length.
const lengthPrefixed = 0xFF

// encodedSizes holds the size of a value with its kind byte, or 0 for an unknown kind.
var encodedSizes = [256]uint8{
	KindVoid: 1,
	KindBool: 2, KindInt8: 2, KindUint8: 2,
	KindInt16: 3, KindUint16: 3,
	KindInt32: 5, KindUint32: 5, KindFloat32: 5,
	KindDecimal: 6,
	KindInt64:   9, KindSpecInt64: 9, KindFloat64: 9, KindTimestamp: 9,
	KindString: lengthPrefixed, KindBytes: lengthPrefixed, KindArray: lengthPrefixed, KindTable: lengthPrefixed,
}

// valueSize returns the size of the encoded value that starts b, or 0 if that
// is cut short or of an unknown kind.
func valueSize(b []byte) int {
	if len(b) == 0 {
		return 0
	}
	size := uint64(encodedSizes[b[0]])
	if size == lengthPrefixed && len(b) >= 5 { // if shorter, the marker itself exceeds len(b)
		size = 5 + uint64(be.Uint32(b[1:]))
	}
	if size > uint64(len(b)) {
		return 0
	}
	return int(size)
}

// valueOf returns the value encoded in b, whose length valueSize gave.
func valueOf(b []byte) Value {
	start := 1
	if encodedSizes[b[0]] == lengthPrefixed {
		start = 5
	}
	return Value{Kind(b[0]), b[start:len(b):len(b)]}
}

// AppendTo appends the encoding of v. The zero Value becomes a void.
func (v Value) AppendTo(b []byte) []byte {
	if v.Kind == 0 {
		return append(b, byte(KindVoid))
	}
	b = append(b, byte(v.Kind))
	if encodedSizes[v.Kind] == lengthPrefixed {
		b = be.AppendUint32(b, uint32(len(v.Data)))
	}
	return append(b, v.Data...)
}
