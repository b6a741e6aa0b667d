package wire

import (
	"bytes"
	"iter"
	"math"
	"strconv"
	"strings"
)

// Value is a field of a table or an item of an array, still encoded. Each
// accessor reports false for a value of another kind, and for the zero Value.
type Value struct {
	Kind Kind
	Data []byte // without the kind byte or a length prefix
}

// String returns a long string value.
func String(s string) Value { return Value{KindString, []byte(s)} }

// Int returns a signed 64-bit value.
func Int(n int64) Value { return value64(KindInt64, uint64(n)) }

// Float returns a double.
func Float(f float64) Value { return value64(KindFloat64, math.Float64bits(f)) }

// Timestamp returns a timestamp, given in seconds since 1970.
func Timestamp(seconds int64) Value { return value64(KindTimestamp, uint64(seconds)) }

// Bool returns a boolean value.
func Bool(b bool) Value { return Value{KindBool, []byte{bitIf(b, 1)}} }

// Nested returns a value that holds t and shares its bytes.
func Nested(t Table) Value { return Value{KindTable, t} }

// Void returns the value that holds nothing.
func Void() Value { return Value{Kind: KindVoid} }

// Array returns a value that holds copies of items.
func Array(items ...Value) Value {
	var data []byte
	for _, item := range items {
		data = item.AppendTo(data)
	}
	return Value{KindArray, data}
}

func value64(kind Kind, n uint64) Value {
	data := make([]byte, 8)
	be.PutUint64(data, n)
	return Value{kind, data}
}

// sized reports whether v is of a kind with a fixed size, and has that size.
func (v Value) sized() bool { return len(v.Data)+1 == int(encodedSizes[v.Kind]) }

// Int returns an integer of any width. A timestamp is not an integer.
func (v Value) Int() (int64, bool) {
	if !v.sized() {
		return 0, false
	}
	switch v.Kind {
	case KindInt8:
		return int64(int8(v.Data[0])), true
	case KindUint8:
		return int64(v.Data[0]), true
	case KindInt16:
		return int64(int16(be.Uint16(v.Data))), true
	case KindUint16:
		return int64(be.Uint16(v.Data)), true
	case KindInt32:
		return int64(int32(be.Uint32(v.Data))), true
	case KindUint32:
		return int64(be.Uint32(v.Data)), true
	case KindInt64, KindSpecInt64:
		return int64(be.Uint64(v.Data)), true
	default:
		return 0, false
	}
}

// Float returns a float or a double.
func (v Value) Float() (float64, bool) {
	switch {
	case v.Kind == KindFloat32 && v.sized():
		return float64(math.Float32frombits(be.Uint32(v.Data))), true
	case v.Kind == KindFloat64 && v.sized():
		return math.Float64frombits(be.Uint64(v.Data)), true
	}
	return 0, false
}

// Decimal returns a decimal, which stands for digits divided by 10 to the power of scale.
func (v Value) Decimal() (digits int32, scale uint8, ok bool) {
	if v.Kind != KindDecimal || !v.sized() {
		return 0, 0, false
	}
	return int32(be.Uint32(v.Data[1:])), v.Data[0], true
}

// Timestamp returns a timestamp in seconds since 1970.
func (v Value) Timestamp() (int64, bool) {
	if v.Kind != KindTimestamp || !v.sized() {
		return 0, false
	}
	return int64(be.Uint64(v.Data)), true
}

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	if v.Kind != KindBool || !v.sized() {
		return false, false
	}
	return v.Data[0] != 0, true
}

// Bytes returns the content of a long string or a byte array, borrowed.
func (v Value) Bytes() ([]byte, bool) {
	if v.Kind != KindString && v.Kind != KindBytes {
		return nil, false
	}
	return v.Data, true
}

// Table returns a nested table, borrowed.
func (v Value) Table() (Table, bool) {
	if v.Kind != KindTable {
		return nil, false
	}
	return v.Data, true
}

// Array returns [Value.Items], and whether v is an array. The compiler cannot
// inline a loop over this result, so a hot path ranges over Items itself.
func (v Value) Array() (iter.Seq[Value], bool) { return v.Items(), v.Kind == KindArray }

// Items yields the items of an array, borrowed, and nothing for another kind.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind != KindArray {
			return
		}
		for rest := v.Data; ; {
			size := valueSize(rest)
			if size == 0 || !yield(valueOf(rest[:size])) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Equal compares as RabbitMQ's headers exchange does. Width does not count
// among integers or among floats, and a long string equals a byte array; but
// 1, 1.0, "1" and true all differ, and arrays and tables must be encoded alike.
func (v Value) Equal(other Value) bool {
	kind, number, data := v.Normal()
	otherKind, otherNumber, otherData := other.Normal()
	return kind == otherKind && number == otherNumber && bytes.Equal(data, otherData)
}

// Normal reduces v to what [Value.Equal] compares, for callers that hash
// values: one kind for each family, and either a number or borrowed bytes.
func (v Value) Normal() (kind Kind, number uint64, data []byte) {
	if data, ok := v.Bytes(); ok {
		return KindString, 0, data
	}
	if n, ok := v.Int(); ok {
		return KindInt64, uint64(n), nil
	}
	if f, ok := v.Float(); ok {
		return KindFloat64, math.Float64bits(f), nil
	}
	if b, ok := v.Bool(); ok {
		return KindBool, uint64(bitIf(b, 1)), nil
	}
	return v.Kind, 0, v.Data
}

// String renders the value for a message to people. Strings are not quoted.
func (v Value) String() string {
	if data, ok := v.Bytes(); ok {
		return string(data)
	}
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if seconds, ok := v.Timestamp(); ok {
		return strconv.FormatInt(seconds, 10)
	}
	if f, ok := v.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 8*len(v.Data))
	}
	if digits, scale, ok := v.Decimal(); ok {
		return strconv.FormatFloat(float64(digits)/math.Pow10(int(scale)), 'f', int(scale), 64)
	}
	if b, ok := v.Bool(); ok {
		return strconv.FormatBool(b)
	}
	if t, ok := v.Table(); ok {
		return t.String()
	}
	if items, ok := v.Array(); ok {
		var texts []string
		for item := range items {
			texts = append(texts, item.String())
		}
		return "[" + strings.Join(texts, ", ") + "]"
	}
	return "undefined"
}
