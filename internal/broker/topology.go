package broker

import (
	"cmp"
	"log/slog"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// DeclareExchange makes an exchange, or checks that an equivalent one exists.
func (s *Session) DeclareExchange(spec catalog.ExchangeSpec) error {
	s.due.Run()
	spec.Name = catalog.CleanName(spec.Name)
	if err := s.allowDeclare(s.AllowExchange, spec.Name, spec.Arguments, settings.AlternateExchange); err != nil {
		return err
	}
	if err := s.vhost.DeclareExchange(spec); err != nil || len(spec.Arguments) == 0 {
		return err
	}
	s.broker.notices.idle("exchange argument", settings.IdleExchangeArguments(spec.Kind, spec.Arguments), slog.String("exchange", spec.Name))
	return nil
}

// allowDeclare checks the rights to a declare, which may have an argument that
// sends messages on to an exchange, as a binding would.
func (s *Session) allowDeclare(allow func(catalog.Right, string) error, name string, arguments wire.Table, onward string) error {
	err := allow(catalog.Configure, name)
	if exchange, stated := arguments.Get(onward); stated && err == nil {
		err = cmp.Or(allow(catalog.Read, name), s.AllowExchange(catalog.Write, string(exchange.Data)))
	}
	return err
}

// CheckExchange fails unless an exchange exists.
func (s *Session) CheckExchange(name string) error {
	s.due.Run()
	return s.vhost.CheckExchange(catalog.CleanName(name))
}

// DeleteExchange removes an exchange, if it exists.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	s.due.Run()
	name = catalog.CleanName(name)
	if err := s.AllowExchange(catalog.Configure, name); err != nil {
		return err
	}
	return s.vhost.DeleteExchange(name, ifUnused)
}

// Bind makes a binding, unless it exists.
func (s *Session) Bind(spec catalog.BindingSpec) error { return s.changeBinding(s.vhost.Bind, spec) }

// Unbind removes a binding, if it exists.
func (s *Session) Unbind(spec catalog.BindingSpec) error {
	return s.changeBinding(s.vhost.Unbind, spec)
}

func (s *Session) changeBinding(change func(catalog.BindingSpec, catalog.OwnerID) error, spec catalog.BindingSpec) error {
	s.due.Run()
	spec.Source, spec.Destination = catalog.CleanName(spec.Source), catalog.CleanName(spec.Destination)
	allowDestination := s.AllowQueue
	if spec.ToExchange {
		allowDestination = s.AllowExchange
	}
	err := cmp.Or(allowDestination(catalog.Write, spec.Destination), s.AllowExchange(catalog.Read, spec.Source))
	if source, missing := s.vhost.Exchange([]byte(spec.Source)); err == nil && missing == nil {
		err = s.allowKey(catalog.Read, source, []byte(spec.Key))
	}
	if err != nil {
		return err
	}
	return change(spec, s.id)
}
