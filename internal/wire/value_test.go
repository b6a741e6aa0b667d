package wire

import "testing"

func raw(kind Kind, data string) Value { return Value{kind, []byte(data)} }

func TestEachKindAnswersOnlyItsOwnAccessor(t *testing.T) {
	for _, c := range []struct {
		value                Value
		kind, text, accessor string
	}{
		{raw('b', "\xff"), "byte", "-1", "Int"},
		{raw('B', "\xff"), "unsignedbyte", "255", "Int"},
		{raw('s', "\xff\xfe"), "short", "-2", "Int"},
		{raw('u', "\xff\xfe"), "unsignedshort", "65534", "Int"},
		{raw('I', "\xff\xff\xff\xfd"), "signedint", "-3", "Int"},
		{raw('i', "\xff\xff\xff\xfd"), "unsignedint", "4294967293", "Int"},
		{raw('L', "\xff\xff\xff\xff\xff\xff\xff\xfc"), "long", "-4", "Int"},
		{Int(-1 << 63), "long", "-9223372036854775808", "Int"},
		{raw('f', "\x3f\xc0\x00\x00"), "float", "1.5", "Float"},
		{Float(0.1), "double", "0.1", "Float"},
		{raw('D', "\x02\xff\xff\xff\x83"), "decimal", "-1.25", "Decimal"},
		{Timestamp(1<<63 - 1), "timestamp", "9223372036854775807", "Timestamp"},
		{Bool(false), "bool", "false", "Bool"},
		{String("\xff"), "longstr", "\xff", "Bytes"},
		{raw('x', "ab"), "binary", "ab", "Bytes"},
		{Nested(Table{}.Append("a", Int(1))), "table", "{a: 1}", "Table"},
		{Array(Int(1), Array(), String("b")), "array", "[1, [], b]", "Array"},
		{Void(), "void", "undefined", ""},
		{Value{}, "unknown (0x00)", "undefined", ""},
		{raw('l', "short"), "long", "undefined", ""},
	} {
		v := c.value
		if v.Kind.String() != c.kind || v.String() != c.text {
			t.Errorf("got %s %q, want %s %q", v.Kind, v, c.kind, c.text)
		}
		answers := map[string]bool{}
		_, answers["Int"] = v.Int()
		_, answers["Float"] = v.Float()
		_, _, answers["Decimal"] = v.Decimal()
		_, answers["Timestamp"] = v.Timestamp()
		_, answers["Bool"] = v.Bool()
		_, answers["Bytes"] = v.Bytes()
		_, answers["Table"] = v.Table()
		_, answers["Array"] = v.Array()
		for accessor, ok := range answers {
			if ok != (accessor == c.accessor) {
				t.Errorf("%s of a %s reports %v", accessor, c.kind, ok)
			}
		}
	}
}

func TestValuesAreEqualJustWithinTheirFamily(t *testing.T) {
	families := [][]Value{
		{Int(1), raw('b', "\x01"), raw('u', "\x00\x01"), raw('I', "\x00\x00\x00\x01")},
		{Int(-1), raw('b', "\xff")},
		{Int(255), raw('B', "\xff")},
		{Float(1), raw('f', "\x3f\x80\x00\x00")},
		{String("1"), raw('x', "1")},
		{Bool(true), raw('t', "\x02")},
		{Bool(false)}, {Int(0)}, {String("")}, {Void()}, {Timestamp(1)}, {Array()}, {Nested(nil)},
		{Array(Int(1))}, {Array(raw('b', "\x01"))},
	}
	for i, family := range families {
		for j, other := range families {
			for _, a := range family {
				for _, b := range other {
					if a.Equal(b) != (i == j) {
						t.Errorf("%s %s and %s %s: Equal is %v", a.Kind, a, b.Kind, b, a.Equal(b))
					}
				}
			}
		}
	}
}
