//go:build clients

package console

import (
	"errors"
	"strings"
	"testing"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestAFormSavedUntouchedChangesNothing(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	s.do("PUT policies/%2F/odd", `{"pattern":"^x","definition":{"federation-upstream":" padded ","dead-letter-routing-key":"two\nlines"}}`)
	s.do("PUT parameters/shovel/%2F/odd", `{"value":{"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://","dest-queue":"b",
		"dest-publish-properties":{"headers":{"id":9007199254740993}}}}`)
	b := s.console()
	for _, view := range []string{"policies", "links", "vhosts/%2F"} {
		b.visit(view)
		b.press("Edit")
		b.submit("Save")
	}
	s.has("policies/%2F/odd", `" padded "`, `"two\nlines"`)
	s.has("parameters/shovel/%2F/odd", `"id":9007199254740993`)
	s.has("vhosts/%2F", `"inherits_queue_type":true`)
}

func TestEditingAUserGivesNoAccessByAccident(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	s.do("PUT users/app", `{"password":"leaked","tags":""}`)
	s.do("PUT permissions/%2F/app", `{"configure":"","write":"^a","read":"^a"}`)
	b := s.console()
	b.fill("Refresh", "Off")
	b.visit("users/app")
	s.do("PUT users/app", `{"password":"replaced","tags":""}`)
	_, before := s.try("GET users/app", "")
	b.press("Edit")
	b.submit("Save")
	_, after := s.try("GET users/app", "")
	expect.Equal(t, "the user", after, before)

	b.press("Set permission")
	b.fill("Vhost", "/")
	b.press("Save")
	b.sees("app already has this permission in the vhost /.")
	s.has("permissions/%2F/app", `"write":"^a"`)
}

func TestAFailedPollKeepsWhatIsBeingTyped(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	b := s.console()
	b.visit("vhosts/%2F")
	b.press("Edit")
	b.fill("Description", "half typed")
	evaluate[bool](b, `window.sound = fetch;
		window.fetch = async () => Response.json({error: "service_unavailable", reason: "no leader"}, {status: 503}); true`)
	harness.Eventually(t, func() error {
		if !strings.Contains(evaluate[string](b, "document.body.innerText"), "This may be out of date: no leader") {
			return errors.New("the page behind the form says nothing")
		}
		return nil
	})
	evaluate[bool](b, "window.fetch = sound; true")
	b.submit("Save")
	s.has("vhosts/%2F", `"half typed"`)
}
