package config

import (
	"errors"
	"fmt"
)

// ApplyEnvironment lays RABBITMQ_DEFAULT_USER, RABBITMQ_DEFAULT_PASS,
// RABBITMQ_DEFAULT_VHOST and KANCIL_DATA_DIR over c. Pass os.LookupEnv.
//
// An empty variable counts as unset, as in RabbitMQ, except where that would
// select other data or leave a user with the password that everybody knows.
func (c *Config) ApplyEnvironment(lookup func(name string) (string, bool)) error {
	var errs []error
	for _, variable := range []struct {
		name  string
		field *string
	}{{"RABBITMQ_DEFAULT_USER", &c.DefaultUser}, {"RABBITMQ_DEFAULT_VHOST", &c.DefaultVhost}} {
		if value, _ := lookup(variable.name); value != "" {
			if _, err := parseName(value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable.name, err))
			}
			*variable.field = value
		}
	}
	if value, set := lookup("RABBITMQ_DEFAULT_PASS"); value != "" {
		c.DefaultPass = Secret(value)
	} else if set && c.DefaultUser != guest && c.DefaultPass == guest {
		errs = append(errs, errors.New("RABBITMQ_DEFAULT_PASS is empty; give the default user a password"))
	}
	if value, set := lookup("KANCIL_DATA_DIR"); value != "" {
		c.DataDir = value
	} else if set {
		errs = append(errs, errors.New("KANCIL_DATA_DIR is empty; name a folder or unset it"))
	}
	return errors.Join(errs...)
}
