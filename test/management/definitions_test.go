package management

import (
	"mime/multipart"
	"strings"
	"testing"
)

const vhostDefinitions = `{
	"queues":[{"name":"q","durable":true,"auto_delete":false,"arguments":{"x-queue-type":"classic"}}],
	"exchanges":[{"name":"e","type":"topic","durable":true,"auto_delete":false,"internal":false,"arguments":{}}],
	"bindings":[{"source":"e","destination":"q","destination_type":"queue","routing_key":"a.#","arguments":{}}],
	"policies":[{"name":"p","pattern":"^q","apply-to":"queues","priority":0,"definition":{"max-length":9}}]}`

func TestAVHostsDefinitionsMoveToAnother(t *testing.T) {
	s := start(t)
	s.want(204, "POST /definitions/$v", vhostDefinitions)
	s.publish("e", "a.b", "routed")
	exported := s.want(200, "GET /definitions/$v")
	exported.holds(vhostDefinitions)

	s.want(201, "PUT /vhosts/$v-copy")
	s.want(204, "POST /definitions/$v-copy", exported.body)
	s.shows("/queues/$v-copy/q", `{"policy":"p"}`)
	s.want(400, "POST /definitions/$v", "{")
}

func TestDefinitionsRebuildABroker(t *testing.T) {
	s := startProcess(t)
	s.addUser("management")
	s.want(204, "POST /definitions/$v", vhostDefinitions)
	s.want(204, "POST /vhosts/$v/deletion/protection")
	exported := s.want(200, "GET /definitions?download=rabbit.json")
	s.want(204, "DELETE /vhosts/$v/deletion/protection")
	equal(t, "disposition", exported.header.Get("Content-Disposition"), "attachment; filename=rabbit.json")
	s.want(204, "DELETE /vhosts/$v")
	s.want(204, "DELETE /users/$u")

	s.want(204, "POST /definitions", "\uFEFF"+exported.body)
	s.as(s.ownUser, testPassword).publish("e", "a.b", "routed")
	s.want(412, "DELETE /vhosts/$v")
}

func TestDefinitionsComeAsAFormsFile(t *testing.T) {
	s := start(t)
	var body strings.Builder
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", "definitions.json")
	must(t, err)
	_, err = file.Write([]byte(vhostDefinitions))
	must(t, err)
	must(t, form.Close())
	s.withHeader("Content-Type", form.FormDataContentType()).want(204, "POST /definitions/$v", body.String())
	s.want(200, "GET /exchanges/$v/e")
}

func TestABadImportChangesNothing(t *testing.T) {
	s := startKancil(t, "RabbitMQ keeps what it imported before the error")
	s.want(400, "POST /definitions/$v", strings.Replace(vhostDefinitions, `"topic"`, `"nonsense"`, 1)).says("nonsense")
	s.shows("/queues/$v", "[]")
	s.shows("/policies/$v", "[]")
}
