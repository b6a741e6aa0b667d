//go:build clients

// Package clients runs real client libraries, unchanged, against the broker.
// Run it with "make test-clients". Each program finds the broker in AMQP_URL and
// has no default address.
package clients

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/pki"
)

const (
	// python is the interpreter that sees Debian's packages, whatever comes first in PATH.
	python = "/usr/bin/python3"

	programTimeout = 3 * time.Minute
)

func TestMain(m *testing.M) { harness.Main(m) }

// require fails the test, with advice, unless the command succeeds in dir.
func require(t *testing.T, install, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("something that this test needs is missing. Install it with:\n\n\t%s\n\n%q: %v\n%s", install, command, err, output)
	}
}

// run gives a program a broker of its own, and returns what the program printed.
func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	return runWith(t, []string{"AMQP_URL=" + harness.Start(t).URI() + "%2F"}, dir, command...)
}

func runWith(t *testing.T, environment []string, dir string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), programTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(append(os.Environ(), environment...), "PYTHONDONTWRITEBYTECODE=1")
	cmd.WaitDelay = harness.Patience
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command[0], err, output)
	}
	t.Logf("%s", output)
	return string(output)
}

func TestAmqplibWorksUnchanged(t *testing.T) {
	require(t, "apt-get install nodejs npm", "node", "node", "--version")
	require(t, "npm ci --prefix test/clients/node", "node", "node", "-e", "require('amqplib')")
	run(t, "node", "node", "--test", "amqplib.test.js")
}

func TestPikaWorksUnchanged(t *testing.T) {
	require(t, "apt-get install python3-pika", "python", python, "-c", "import pika")
	run(t, "python", python, "-m", "unittest", "-v", "test_pika")
}

func TestPikaWorksOverTLS(t *testing.T) {
	require(t, "apt-get install python3-pika", "python", python, "-c", "import pika")
	ca := pki.NewAuthority(t)
	broker := harness.StartProcess(t, "listeners.ssl.default = 127.0.0.1:0", "ssl_options.certfile = "+ca.WriteFile("server.pem", "server"),
		"ssl_options.cacertfile = "+ca.RootFile(), "ssl_options.verify = verify_peer",
		"auth_mechanisms.1 = EXTERNAL", "auth_mechanisms.2 = PLAIN", "ssl_cert_login_from = common_name")
	runWith(t, []string{"AMQPS_ADDR=" + broker.TLSAddr, "CA_FILE=" + ca.RootFile(), "CLIENT_FILE=" + ca.WriteFile("client.pem", "guest")},
		"python", python, "-m", "unittest", "-v", "test_pika_tls")
}

func TestCeleryWorksUnchanged(t *testing.T) {
	require(t, "apt-get install python3-celery", "python", python, "-c", "import celery")
	run(t, "python", python, "-m", "unittest", "-v", "test_celery")
}

func TestPHPAmqplibWorksUnchanged(t *testing.T) {
	require(t, "apt-get install php-cli php-amqplib", "php", "php", "-r", "require 'PhpAmqpLib/autoload.php';")
	run(t, "php", "php", "amqplib_test.php")
}

func TestSymfonyMessengerDelaysAndRetriesUnchanged(t *testing.T) {
	require(t, "apt-get install php-cli php-amqp php-symfony-amqp-messenger php-symfony-event-dispatcher php-symfony-service-contracts",
		"php", "php", "-r", `require 'Symfony/Component/Messenger/autoload.php';
			require 'Symfony/Component/EventDispatcher/autoload.php';
			require 'Symfony/Contracts/Service/autoload.php';
			exit(extension_loaded('amqp') ? 0 : 1);`)
	run(t, "php", "php", "messenger_test.php")
}
