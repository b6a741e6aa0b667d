package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

type class struct {
	name    string
	number  uint64
	methods []method
}

type method struct {
	name    string // queue.declare
	goName  string // QueueDeclare
	number  uint64
	purpose string
	fields  []field
}

type field struct {
	goName string // empty for a reserved field
	fieldType
}

type fieldType struct {
	goType   string
	width    int  // bytes of the value, or of its length prefix; 0 for a bit
	variable bool // has a length prefix
}

var fieldTypes = map[string]fieldType{
	"bit":      {"bool", 0, false},
	"u8":       {"uint8", 1, false},
	"u16":      {"uint16", 2, false},
	"u32":      {"uint32", 4, false},
	"u64":      {"uint64", 8, false},
	"code":     {"ReplyCode", 2, false},
	"short":    {"string", 1, true},
	"borrowed": {"[]byte", 1, true},
	"long":     {"string", 4, true},
	"table":    {"Table", 4, true},
}

// parse reads the format that the top of protocol.txt explains.
func parse(description string) ([]class, error) {
	var classes []class
	for i, line := range strings.Split(description, "\n") {
		line, purpose, _ := strings.Cut(line, " -- ")
		words := strings.Fields(line)
		var err error
		switch {
		case len(words) == 0 || words[0][0] == '#':
		case words[0] == "class" && len(words) == 3:
			c := class{name: words[1]}
			c.number, err = strconv.ParseUint(words[2], 10, 16)
			classes = append(classes, c)
		case len(classes) > 0 && len(words) >= 2:
			err = classes[len(classes)-1].addMethod(words, purpose)
		default:
			err = errors.New("want a class, or a method below one")
		}
		if err != nil {
			return nil, fmt.Errorf("protocol.txt:%d: %w", i+1, err)
		}
	}
	return classes, nil
}

func (c *class) addMethod(words []string, purpose string) error {
	number, err := strconv.ParseUint(words[1], 10, 16)
	if err != nil {
		return err
	}
	m := method{name: c.name + "." + words[0], goName: goName(c.name + "-" + words[0]), number: number, purpose: purpose}
	if purpose == "" {
		m.purpose = "answers " + strings.TrimSuffix(m.name, "-ok")
	}
	for _, word := range words[2:] {
		name, typeName, _ := strings.Cut(word, ":")
		t, ok := fieldTypes[typeName]
		if !ok {
			return fmt.Errorf("field %s has the unknown type %q", name, typeName)
		}
		m.fields = append(m.fields, field{goName(name), t})
	}
	c.methods = append(c.methods, m)
	return nil
}

// goName turns class-id into ClassID.
func goName(name string) string {
	var s strings.Builder
	for word := range strings.SplitSeq(name, "-") {
		switch word {
		case "", "_":
		case "id":
			s.WriteString("ID")
		default:
			s.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return s.String()
}
