//go:build clients

package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const amqp091 = "github.com/rabbitmq/amqp091-go"

// amqp091Files hold the library's tests that take their broker from AMQP_URL.
// Its other files must not run: the examples dial a fixed address, and the
// recovery tests drop connections through an HTTP API on a fixed port.
var amqp091Files = []string{"integration_test.go", "connection_test.go"}

// amqp091Skipped gives the reason for each test of those files that is left out.
var amqp091Skipped = map[string]string{
	"TestConnection_Close_WhenMemoryAlarmIsActive": "it needs rabbitmqctl",
	"TestIntegrationRecoverNotImplemented":         "it checks nothing unless the product is RabbitMQ",
	"TestRabbitMQQueueTTLGet":                      "it checks nothing unless the product is RabbitMQ",
	"TestRabbitMQQueueNackMultipleRequeue":         "it checks nothing unless the product is RabbitMQ",
}

func TestAmqp091PassesItsOwnIntegrationTests(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", amqp091).Output()
	if err != nil {
		t.Fatalf("finding %s: %v", amqp091, err)
	}
	dir := strings.TrimSpace(string(listing))

	var names []string
	skipped := 0
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)
	for _, file := range amqp091Files {
		source, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			if reason, ok := amqp091Skipped[match[1]]; ok {
				t.Logf("skipping %s: %s", match[1], reason)
				skipped++
			} else {
				names = append(names, match[1])
			}
		}
	}
	if skipped != len(amqp091Skipped) {
		t.Fatalf("the library has only %d of the %d tests to skip; update the list", skipped, len(amqp091Skipped))
	}

	output := run(t, dir, "go", "test", "-tags=integration", "-vet=off", "-count=1", "-timeout=2m", "-v",
		"-run=^("+strings.Join(names, "|")+")$", ".")
	for _, name := range names {
		if !strings.Contains(output, "--- PASS: "+name+" ") {
			t.Errorf("%s did not run", name)
		}
	}
}
