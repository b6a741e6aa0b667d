package catalog

import (
	"time"

	"github.com/dlclark/regexp2/v2"
)

const (
	patternBytesMax = 64 << 10
	matchTimeout    = 100 * time.Millisecond
)

// A pattern is an unanchored regular expression. The zero value matches nothing.
type pattern struct {
	all bool
	re  *regexp2.Regexp
}

func compile(expression string) (pattern, error) {
	if expression == ".*" || expression == "" {
		return pattern{all: true}, nil
	}
	if len(expression) > patternBytesMax {
		return pattern{}, invalid("a regular expression is longer than the limit of %d bytes", patternBytesMax)
	}
	re, err := regexp2.Compile(expression, regexp2.RE2)
	if err != nil {
		return pattern{}, invalid("invalid regular expression: %v", err)
	}
	re.MatchTimeout = matchTimeout
	return pattern{re: re}, nil
}

// matches takes a time-out for no match.
func (p pattern) matches(name string) bool {
	if p.re == nil {
		return p.all
	}
	matched, _ := p.re.MatchString(name)
	return matched
}
