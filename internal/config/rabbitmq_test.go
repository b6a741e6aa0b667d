package config

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func readTestdata(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func TestProductionFileStartsTheBroker(t *testing.T) {
	want := defaults(testHostBytes)
	want.ClusterName, want.LogJSON = "orders-eu", true
	want.AMQPAddrs, want.AMQPTLSAddrs, want.ProxyProtocol = nil, []string{":5671"}, true
	want.AMQPTLS = TLS{
		CACertFile: "/etc/tls/ca.crt", CertFile: "/etc/tls/tls.crt", KeyFile: "/etc/tls/tls.key", KeyPassword: "hunter2 #key",
		VerifyPeer: true, AllowNoPeerCert: true, Depth: 2, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
		CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256},
	}
	want.TLSHandshakeTimeout = 8 * time.Second
	want.AuthMechanisms = []string{"EXTERNAL", "PLAIN"}
	want.CertLogin = CertLogin{From: FromSubjectAlternativeName, SANType: SANURI, SANIndex: 1}
	want.PasswordRules.MinLength = 16
	want.DefaultUser, want.DefaultPass, want.DefaultVhost = "admin", "hunter2-for-admin", "/production"
	want.DefaultUserTags = []string{"administrator", "impersonator"}
	want.DefaultPermissions = Permissions{Configure: `^(?!amq\.).*`, Read: ".*", Write: "^$"}
	want.LoopbackUsers = []string{"guest", "monitor"}
	want.DefinitionsPaths, want.DefinitionsSkipIfUnchanged = []string{"/etc/definitions.d"}, true
	want.DefaultQueueType, want.ConsumerTimeout = "quorum", time.Hour
	want.ConnectionMax, want.ConsumerMaxPerChannel, want.DiskFreeLimitBytes = 20000, 100, 15<<30
	want.HTTPAddrs, want.HTTPTLSAddrs, want.HTTPPathPrefix = nil, []string{":15671"}, "/mq"
	want.HTTPTLS.CertFile, want.HTTPTLS.KeyFile = "/etc/tls/web.crt", "/etc/tls/web.key"
	want.HTTPHeaders = map[string]string{"Strict-Transport-Security": "max-age=31536000; includeSubDomains"}
	want.MetricsAddrs, want.MetricsPerObject, want.MetricsAuth = []string{"10.0.0.5:15692"}, true, true
	wantNoticed := strings.Fields(`num_acceptors.ssl tcp_listen_options.backlog tcp_listen_options.linger.on
		ssl_options.versions.2 ssl_options.ciphers.3 ssl_options.honor_cipher_order ssl_options.honor_ecc_order
		auth_mechanisms.3 password_hashing_module cluster_partition_handling management.rates_mode`)

	text := readTestdata(t, "production.conf")
	for _, text := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
		got, notices, err := parseText(text)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("\n got %+v, %v\nwant %+v", got, err, want)
		}
		var noticed []string
		for _, notice := range notices {
			noticed = append(noticed, notice.Key)
		}
		if !slices.Equal(noticed, wantNoticed) {
			t.Errorf("notices for %v", noticed)
		}
	}
}

func TestPrintingAConfigShowsNoSecret(t *testing.T) {
	config, _, err := parseText(readTestdata(t, "production.conf"))
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %s %q %d", config, &config, config, config.DefaultPass, config.DefaultPass, config.DefaultPass)
	for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(handler).Info("starting", "config", config, "password", config.DefaultPass)
	}
	if strings.Contains(out.String(), "hunter2") {
		t.Error(out.String())
	}
}

// The list has the keys of RabbitMQ 4.2.5's schemas for the broker, management,
// Prometheus, shovels and federation, with x for a name that the user chooses.
func TestRabbitMQKeysAreKnownAndMisspeltOnesAreNot(t *testing.T) {
	for key := range strings.FieldsSeq(readTestdata(t, "rabbitmq-keys.txt")) {
		if findHandler(key) == nil {
			t.Errorf("%s is unknown", key)
		}
		if strings.HasSuffix(key, ".x") || strings.HasPrefix(key, "log.syslog.ssl_options.key.") {
			continue
		}
		if _, _, err := parseText(key + "q = 1"); err == nil {
			t.Errorf("%sq is accepted", key)
		}
	}
}

func TestCipherListIsNeverExceeded(t *testing.T) {
	const (
		only12 = "ECDHE-RSA-AES128-SHA"
		some13 = "TLS_AES_256_GCM_SHA384"
		all13  = "TLS_AES_256_GCM_SHA384 TLS_AES_128_GCM_SHA256 TLS_CHACHA20_POLY1305_SHA256"
	)
	for ciphers, want := range map[string]string{
		only12 + " " + all13:  "0-0",
		only12:                "0-303",
		only12 + " " + some13: "0-303",
		all13:                 "304-0",
		some13:                "k.conf:3: ssl_options.ciphers.0: these cipher suites leave no TLS version",
		"AES128-SHA RC4-SHA":  "leave no TLS version",
	} {
		text := "listeners.ssl.1 = 5671\nssl_options.certfile = c\n"
		for i, cipher := range strings.Fields(ciphers) {
			text += fmt.Sprintf("ssl_options.ciphers.%d = %s\n", i, cipher)
		}
		config, _, err := parseText(text)
		if got := fmt.Sprintf("%x-%x", config.AMQPTLS.MinVersion, config.AMQPTLS.MaxVersion); err == nil && got != want {
			t.Errorf("%s: versions %s, want %s", ciphers, got, want)
		} else if err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", ciphers, err, want)
		}
	}
}

func TestEnvironmentBeatsTheFile(t *testing.T) {
	for _, test := range []struct {
		env  map[string]string
		want string
	}{
		{map[string]string{"RABBITMQ_DEFAULT_USER": "", "RABBITMQ_DEFAULT_PASS": ""}, "guest guest file data"},
		{map[string]string{"RABBITMQ_DEFAULT_USER": "u", "RABBITMQ_DEFAULT_PASS": "p#", "RABBITMQ_DEFAULT_VHOST": "v", "KANCIL_DATA_DIR": "d"}, "u p# v d"},
		{map[string]string{"RABBITMQ_DEFAULT_USER": "u", "RABBITMQ_DEFAULT_PASS": ""}, "RABBITMQ_DEFAULT_PASS is empty"},
		{map[string]string{"RABBITMQ_DEFAULT_VHOST": strings.Repeat("v", 256)}, "RABBITMQ_DEFAULT_VHOST: give a name"},
		{map[string]string{"KANCIL_DATA_DIR": ""}, "KANCIL_DATA_DIR is empty"},
	} {
		c, _, err := parseText("default_vhost = file\ndata_dir = data")
		if err != nil {
			t.Fatal(err)
		}
		err = c.ApplyEnvironment(func(name string) (string, bool) {
			value, ok := test.env[name]
			return value, ok
		})
		got := strings.Join([]string{c.DefaultUser, string(c.DefaultPass), c.DefaultVhost, c.DataDir}, " ")
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%v: got %q, want %q", test.env, got, test.want)
		}
	}
}

func TestPasswordRules(t *testing.T) {
	rules := PasswordRules{MinLength: 4, Regexp: `^(?=.*[[:digit:]])(?=.*[a-z])`}
	for password, want := range map[string]string{"abc1": "<nil>", "ab1": "length is 4", "abcd": "does not match"} {
		if got := fmt.Sprint(rules.Check(password)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", password, got, want)
		}
	}
	if err := (PasswordRules{}).Check(""); err != nil {
		t.Errorf("with no rules: %v", err)
	}
}
