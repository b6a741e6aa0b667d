package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/dlclark/regexp2/v2"
)

const (
	keyValidator         = "credential_validator.validation_backend"
	keyPasswordMinLength = "credential_validator.min_length"
	keyPasswordRegexp    = "credential_validator.regexp"

	validatorNone      = "rabbit_credential_validator_accept_everything"
	validatorMinLength = "rabbit_credential_validator_min_password_length"
	validatorRegexp    = "rabbit_credential_validator_password_regexp"
)

// PasswordRules are what a new password must meet. The zero value asks nothing.
type PasswordRules struct {
	MinLength int    // in bytes, as in RabbitMQ
	Regexp    string // must match somewhere in the password
}

// Check returns an error that names the rule which a password breaks.
func (r PasswordRules) Check(password string) error {
	if len(password) < r.MinLength {
		return fmt.Errorf("minimum required password length is %d", r.MinLength)
	}
	pattern, err := compilePattern(r.Regexp)
	if err != nil {
		return inField("PasswordRules.Regexp", err)
	}
	// The library's error for a time-out quotes the input, so it is dropped.
	if matched, err := pattern.MatchString(password); err != nil || !matched {
		return errors.New("the password does not match " + keyPasswordRegexp + "; choose another")
	}
	return nil
}

// compilePattern takes look-aheads, which RabbitMQ allows and regexp does not.
func compilePattern(value string) (*regexp2.Regexp, error) {
	pattern, err := regexp2.Compile(value, regexp2.RE2) // for classes such as [[:digit:]]
	if err != nil {
		return nil, errors.New("this is not a regular expression; check its brackets and repetitions, and write .* for everything")
	}
	if value != "" { // a time-out starts the library's clock goroutine
		pattern.MatchTimeout = time.Second
	}
	return pattern, nil
}

func parsePattern(value string) (string, error) {
	_, err := compilePattern(value)
	return value, err
}

func setValidator(l *loader, value string) (err error) {
	l.access.validator, err = parseChoice(value, validatorMinLength, validatorRegexp, validatorNone)
	return err
}

// resolvePasswordRules keeps the rule that the validator selects, or all that
// are given if there is none.
func (l *loader) resolvePasswordRules() {
	validator, rules := l.access.validator, &l.config.PasswordRules
	if validator == "" {
		return
	}
	for key, itsValidator := range map[string]string{keyPasswordMinLength: validatorMinLength, keyPasswordRegexp: validatorRegexp} {
		if validator != itsValidator {
			l.noticeIfSet(key, "has no effect: "+keyValidator+" does not select it")
		}
	}
	switch validator {
	case validatorNone:
		*rules = PasswordRules{}
	case validatorMinLength:
		if rules.Regexp = ""; !l.has(keyPasswordMinLength) {
			rules.MinLength = 5 // RabbitMQ's default
		}
	case validatorRegexp:
		if rules.MinLength = 0; !l.has(keyPasswordRegexp) {
			l.fail(keyValidator, errors.New("this validator has nothing to check; set "+keyPasswordRegexp))
		}
	}
}
