package broker

import (
	"log/slog"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
)

// DeclareExchange makes an exchange, or checks that an equivalent one exists.
func (s *Session) DeclareExchange(spec catalog.ExchangeSpec) error {
	s.due.Run()
	spec.Name = catalog.CleanName(spec.Name)
	if err := s.vhost.DeclareExchange(spec); err != nil || len(spec.Arguments) == 0 {
		return err
	}
	s.broker.notices.idle("exchange argument", settings.IdleExchangeArguments(spec.Kind, spec.Arguments), slog.String("exchange", spec.Name))
	return nil
}

// CheckExchange fails unless an exchange exists.
func (s *Session) CheckExchange(name string) error {
	s.due.Run()
	return s.vhost.CheckExchange(catalog.CleanName(name))
}

// DeleteExchange removes an exchange, if it exists.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	s.due.Run()
	return s.vhost.DeleteExchange(catalog.CleanName(name), ifUnused)
}

// Bind makes a binding, unless it exists.
func (s *Session) Bind(spec catalog.BindingSpec) error {
	s.due.Run()
	return s.vhost.Bind(cleanBinding(spec), s.id)
}

// Unbind removes a binding, if it exists.
func (s *Session) Unbind(spec catalog.BindingSpec) error {
	s.due.Run()
	return s.vhost.Unbind(cleanBinding(spec), s.id)
}

func cleanBinding(spec catalog.BindingSpec) catalog.BindingSpec {
	spec.Source, spec.Destination = catalog.CleanName(spec.Source), catalog.CleanName(spec.Destination)
	return spec
}
