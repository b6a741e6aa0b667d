package catalog

import (
	"regexp"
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
	// Go's engine takes linear time. The other is only for what that refuses, such
	// as the look-aheads that users write.
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

func compile(expression string) (pattern, error) {
	if expression == ".*" || expression == "" {
		return pattern{all: true}, nil
	}
	if len(expression) > patternBytesMax {
		return pattern{}, invalid("a regular expression is longer than the limit of %d bytes", patternBytesMax)
	}
	if re, err := regexp.Compile(expression); err == nil {
		return pattern{linear: re}, nil
	}
	re, err := regexp2.Compile(expression, regexp2.RE2)
	if err != nil {
		return pattern{}, invalid("invalid regular expression: %v", err)
	}
	re.MatchTimeout = matchTimeout
	return pattern{backtracking: re}, nil
}

// matches takes a time-out for no match.
func (p pattern) matches(name string) bool {
	switch {
	case p.linear != nil:
		return p.linear.MatchString(name)
	case p.backtracking != nil:
		matched, _ := p.backtracking.MatchString(name)
		return matched
	}
	return p.all
}
