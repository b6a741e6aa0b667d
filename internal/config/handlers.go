package config

import (
	"errors"
	"slices"
)

// A handler acts on one line of the file.
type handler func(*loader, entry) error

// expanded is the handler of a key whose value is looked at.
func expanded(handle handler) handler {
	return func(l *loader, e entry) (err error) {
		if e.value, err = expandVariables(e.value); err != nil {
			return err
		}
		return handle(l, e)
	}
}

// setting is the handler of a key that takes effect.
func setting(set func(l *loader, value string) error) handler {
	return expanded(func(l *loader, e entry) error { return set(l, e.value) })
}

// field is the handler of a key that sets one field of Config and no more.
func field[T any](parse func(string) (T, error), of func(*Config) *T) handler {
	return setting(func(l *loader, value string) (err error) {
		*of(&l.config), err = parse(value)
		return err
	})
}

// ignore is the handler of a key that is safe to run without.
func ignore(reason string) handler {
	return func(l *loader, e entry) error {
		l.notice(e.line, e.key, "has no effect: "+reason)
		return nil
	}
}

// refuse is the handler of a key that stops start-up.
func refuse(causeAndCure string) handler {
	return func(*loader, entry) error { return errors.New(causeAndCure) }
}

// only accepts one value, and hands any other to otherwise.
func only(value string, otherwise handler) handler {
	return anyOf([]string{value}, otherwise)
}

// anyOf is only for a value that has several spellings.
func anyOf(values []string, otherwise handler) handler {
	return expanded(func(l *loader, e entry) error {
		if slices.Contains(values, e.value) {
			return nil
		}
		return otherwise(l, e)
	})
}
