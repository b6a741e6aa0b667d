package operating

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kancilmq/kancil/test/internal/harness"
	"github.com/kancilmq/kancil/test/internal/pki"
	"github.com/kancilmq/kancil/test/internal/raw"
)

const serverFile = "server.pem"

// startSecured starts a broker with all three kinds of TLS listener.
func startSecured(t testing.TB, config ...string) (*harness.Broker, *pki.Authority) {
	t.Helper()
	ca := pki.NewAuthority(t)
	file := ca.WriteFile(serverFile, "first")
	config = append(config, "listeners.ssl.default = 127.0.0.1:0", "ssl_options.certfile = "+file, "ssl_options.cacertfile = "+ca.RootFile())
	for _, prefix := range []string{"management.ssl.", "prometheus.ssl."} {
		config = append(config, prefix+"ip = 127.0.0.1", prefix+"port = 0", prefix+"certfile = "+file)
	}
	return harness.StartProcess(t, config...), ca
}

func connectSecured(t *testing.T, b *harness.Broker, config amqp.Config) (*client, error) {
	conn, err := amqp.DialConfig("amqps://"+b.TLSAddr, config)
	if err != nil {
		return nil, err
	}
	return clientOf(t, conn), nil
}

func TestEveryListenerSpeaksTLS(t *testing.T) {
	t.Parallel()
	b, ca := startSecured(t)
	c, err := connectSecured(t, b, amqp.Config{TLSClientConfig: ca.Client("")})
	must(t, err)
	large := strings.Repeat("0123456789", 500_000)
	c.declare("q", nil)
	c.send("q", "small", large)
	c.wantQueued("q", "small", large)

	_, answer := fetch(t, ca.Client(""), http.MethodGet, "https://"+b.MetricsTLSAddr+"/metrics", "")
	contains(t, answer, "rabbitmq_queues 1\n")
	_, answer = fetch(t, ca.Client(""), http.MethodGet, "https://guest:guest@"+b.HTTPSAddr+"/api/whoami", "")
	contains(t, answer, `"guest"`)
}

func TestACertificateLogsInTheUserThatItNames(t *testing.T) {
	t.Parallel()
	b, ca := startSecured(t, "load_definitions = "+sampleFile(t, "rabbitmq-4"), "ssl_options.verify = verify_peer",
		"ssl_options.fail_if_no_peer_cert = false", "auth_mechanisms.1 = EXTERNAL", "auth_mechanisms.2 = PLAIN", "ssl_cert_login_from = common_name")
	external := func(secured *tls.Config) (*client, error) {
		return connectSecured(t, b, amqp.Config{Vhost: "orders", TLSClientConfig: secured, SASL: []amqp.Authentication{&amqp.ExternalAuth{}}})
	}
	c, err := external(ca.Client("cert-only"))
	must(t, err)
	_, err = c.QueueDeclare("q", true, false, false, false, nil)
	contains(t, fmt.Sprint(err), "refused for user 'cert-only'")

	forged := ca.Client("")
	forged.Certificates = pki.NewAuthority(t).Client("cert-only").Certificates
	for name, secured := range map[string]*tls.Config{"no certificate": ca.Client(""), "an unknown user's": ca.Client("nobody"), "another authority's": forged} {
		if _, err := external(secured); err == nil {
			t.Errorf("a client with %s logged in", name)
		}
	}
}

func TestCertificatesAreRenewedWithoutARestart(t *testing.T) {
	t.Parallel()
	b, ca := startSecured(t)
	served := func(want string) func() error {
		return func() error {
			for _, addr := range []string{b.TLSAddr, b.HTTPSAddr, b.MetricsTLSAddr} {
				conn, err := tls.Dial("tcp", addr, ca.Client(""))
				must(t, err)
				got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName
				if must(t, conn.Close()); got != want {
					return fmt.Errorf("%s serves the certificate %q, want %q", addr, got, want)
				}
			}
			return nil
		}
	}
	open, err := connectSecured(t, b, amqp.Config{TLSClientConfig: ca.Client("")})
	must(t, err)
	must(t, served("first")())

	file := ca.WriteFile(serverFile, "second")
	harness.Eventually(t, served("second"))

	must(t, os.WriteFile(file, []byte("cut short"), 0o600))
	b.Signal(syscall.SIGHUP)
	awaitLog(t, b, "cannot reload TLS, so")
	must(t, served("second")())

	ca.WriteFile(serverFile, "third")
	b.Signal(syscall.SIGHUP)
	harness.Eventually(t, served("third"))
	open.declare("still-connected", nil)
}

func TestAProxysHeaderNamesTheClientAndKeepsGuestOut(t *testing.T) {
	t.Parallel()
	b := harness.StartProcess(t, "proxy_protocol = true", "load_definitions = "+sampleFile(t, "rabbitmq-4"))
	through := func(source string) *raw.Conn {
		c := raw.Dial(t, b.Addr)
		c.Write([]byte("PROXY TCP4 " + source + " 127.0.0.1 40000 5672\r\n"))
		return c
	}
	admin := raw.Guest()
	admin.Response = "\x00admin\x00admin-test-pw"
	through("192.0.2.7").Handshake(admin)
	_, answer := fetch(t, nil, http.MethodGet, "http://"+b.MetricsAddr+"/metrics/per-object", "")
	contains(t, answer, `rabbitmq_connection_channels{channel="192.0.2.7:40000 `)

	for _, source := range []string{"192.0.2.7", "127.0.0.1"} {
		c := through(source)
		c.Start()
		c.Login(raw.Guest())
		contains(t, c.Refusal(), "connection 403")
	}
	if logIn(b.Addr, "admin", "admin-test-pw", "/") == nil {
		t.Error("a client without a header was served")
	}
}

func TestATakenPortStopsStartUpOnlyIfItWasAskedFor(t *testing.T) {
	t.Parallel()
	for flag, usual := range map[string]string{"--http-addr": "127.0.0.1:15672", "--metrics-addr": "127.0.0.1:15692"} {
		t.Run(flag, func(t *testing.T) {
			taken, err := net.Listen("tcp", usual)
			if err != nil {
				t.Skipf("the test cannot hold the default port: %v", err)
			}
			defer taken.Close()
			b := harness.Prepare(t)
			b.SetFlag(flag, usual)
			contains(t, refusesToStart(t, b), usual, flag)

			b.SetFlag(flag, "")
			b.Restart()
			awaitLog(t, b, "its default address is taken; choose another with "+flag)
			must(t, logIn(b.Addr, "guest", "guest", "/"))
		})
	}
}
