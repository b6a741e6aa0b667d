package amqpjson

import (
	"encoding/json"
	"errors"
	"strings"
)

// Tags are those of a user or a virtual host.
type Tags []string

// MarshalJSON writes an array, which is [] for nil.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON reads an array of strings, or one string with commas between
// the tags. It trims spaces and drops empty tags. Only null leaves t nil, so a
// caller can tell "no tags" from "not given".
func (t *Tags) UnmarshalJSON(data []byte) error {
	var given []string
	if json.Unmarshal(data, &given) != nil {
		var joined string
		if json.Unmarshal(data, &joined) != nil {
			return errors.New("want tags as an array of strings, or as one string with commas between them")
		}
		given = strings.Split(joined, ",")
	}
	if given == nil {
		return nil
	}
	*t = Tags{}
	for _, tag := range given {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}
