package config

import (
	"errors"
	"fmt"
	"strings"
)

// findHandler returns nil for a key that is not in the table.
func findHandler(key string) handler {
	// An escaped dot is part of a name, as in loopback_users.first\.last.
	segments := strings.Split(strings.ReplaceAll(key, `\.`, "_"), ".")
	for _, group := range keys() {
		for _, pattern := range group.patterns {
			if matches(strings.Split(pattern, "."), segments) {
				return group.handle
			}
		}
	}
	return nil
}

// expandBraces turns "a.{b,c}" into "a.b" and "a.c". Braces do not nest.
func expandBraces(pattern string) []string {
	before, rest, found := strings.Cut(pattern, "{")
	if !found {
		return []string{pattern}
	}
	choices, after, _ := strings.Cut(rest, "}")
	var expanded []string
	for choice := range strings.SplitSeq(choices, ",") {
		expanded = append(expanded, expandBraces(before+choice+after)...)
	}
	return expanded
}

func matches(pattern, segments []string) bool {
	for i, want := range pattern {
		if want == "**" {
			return true
		}
		if i == len(segments) {
			return false
		}
		prefix, wild := strings.CutSuffix(want, "*")
		if !strings.HasPrefix(segments[i], prefix) || (!wild && segments[i] != want) {
			return false
		}
	}
	return len(pattern) == len(segments)
}

// unknownKeyError suggests the nearest key, if one is a few typing slips away
// or only lacks its last segment.
func unknownKeyError(key string) error {
	const slipsMax = 3
	key = strings.ToLower(key)
	lastSegment := key[strings.LastIndexByte(key, '.')+1:]
	nearest, fewest := "", min(slipsMax, len(key)/3)+1
	for _, group := range keys() {
		for _, pattern := range group.patterns {
			candidate := strings.ReplaceAll(strings.TrimSuffix(pattern, ".**"), "*", lastSegment)
			slips := editDistance(key, candidate)
			if strings.HasPrefix(candidate, key+".") {
				slips = 1
			}
			if slips < fewest {
				nearest, fewest = candidate, slips
			}
		}
	}
	if nearest == "" {
		return errors.New("unknown key; check its spelling or remove the line")
	}
	return fmt.Errorf("unknown key; did you mean %s?", nearest)
}

// editDistance is the Levenshtein distance between two ASCII strings.
func editDistance(a, b string) int {
	costs := make([]int, len(b)+1)
	for j := range costs {
		costs[j] = j
	}
	for i := range len(a) {
		diagonal := costs[0]
		costs[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, costs[j+1] = costs[j+1], min(diagonal, costs[j]+1, costs[j+1]+1)
		}
	}
	return costs[len(b)]
}
