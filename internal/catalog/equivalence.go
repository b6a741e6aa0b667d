package catalog

import (
	"fmt"

	"github.com/kancilmq/kancil/internal/wire"
)

func inequivalent(r resource, name, received, current string) error {
	return wire.Errorf(wire.PreconditionFailed, "inequivalent arg '%s' for %s: received %s but current is %s", name, r, received, current)
}

func sameField[T string | bool](r resource, name string, received, current T) error {
	if received == current {
		return nil
	}
	return inequivalent(r, name, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
}

func sameArguments(r resource, names []string, received, current wire.Table) error {
	for _, name := range names {
		if err := sameArgument(r, name, received, current); err != nil {
			return err
		}
	}
	return nil
}

// sameArgument compares one argument of two declares. Absence is a difference,
// and the width of an integer is not.
func sameArgument(r resource, name string, received, current wire.Table) error {
	a, hasA := received.Get(name)
	b, hasB := current.Get(name)
	_, integerA := a.Int()
	_, integerB := b.Int()
	switch {
	case !hasA && !hasB, hasA && hasB && a.Equal(b):
		return nil
	case hasA && hasB && (a.Kind == b.Kind || integerA && integerB):
		return inequivalent(r, name, "'"+plain(a)+"'", "'"+plain(b)+"'")
	}
	return inequivalent(r, name, typed(a, hasA), typed(b, hasB))
}

func plain(v wire.Value) string {
	if text, ok := v.Bytes(); ok {
		return string(text)
	}
	return v.String()
}

func typed(v wire.Value, present bool) string {
	if !present {
		return "none"
	}
	return fmt.Sprintf("the value '%s' of type '%s'", plain(v), v.Kind)
}

func wrongType(r resource, name string, v wire.Value) error {
	return wire.Errorf(wire.PreconditionFailed, "invalid type '%s' for arg '%s' in %s", v.Kind, name, r)
}
