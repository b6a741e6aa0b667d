package cluster

import "errors"

// LacksMajority reports whether an operator's request has failed for want of one.
func LacksMajority(err error) bool { return errors.Is(err, errNoMajority) }
