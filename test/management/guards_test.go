package management

import (
	"strings"
	"testing"
)

func TestAMisspeltKeyStartsNoRedrive(t *testing.T) {
	s := startWithDeadLetters(t)
	s.want(400, "POST "+redrive, `{"cuont":1}`).says("cuont")
	s.want(404, "GET "+redrive)
}

func TestAnImportLeavesAVHostProtected(t *testing.T) {
	s := startProcess(t)
	s.want(204, "POST /vhosts/$v/deletion/protection")
	s.want(204, "POST /definitions", `{"vhosts":[{"name":"$v"}]}`)
	s.want(412, "DELETE /vhosts/$v")
}

func TestAPolicyPatternNeverTakesLong(t *testing.T) {
	s := startProcess(t)
	s.want(201, "PUT /queues/$v/"+strings.Repeat("a", 60))
	s.want(201, "PUT /policies/$v/p", `{"pattern":"^(\\w+\\.?)+-dlq","definition":{"max-length":1}}`)
	s.want(400, "PUT /policies/$v/p", `{"pattern":"^(?!b)(\\w+\\.?)+-dlq|^(a+)+b","definition":{"max-length":1}}`).says("simplify")
}

func TestAMessageIsBoundedByTheMemoryBudget(t *testing.T) {
	s := startProcess(t, "vm_memory_high_watermark.absolute = 32MiB")
	s.want(200, "POST /exchanges/$v/amq.direct/publish", message("k", strings.Repeat("m", 2<<20)))
	s.want(413, "POST /exchanges/$v/amq.direct/publish", message("k", strings.Repeat("m", 3<<20)))
}
