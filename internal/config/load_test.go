package config

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const testHostBytes = 10 << 30

func parseText(text string) (Config, []Notice, error) {
	return parse("k.conf", []byte(text), testHostBytes)
}

func TestSampleReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := defaults(testHostBytes)
	want.DataDir = "/srv/kancil #1/café"
	want.AMQPAddrs = []string{"127.0.0.1:5673", "[::1]:5673"}
	want.MaxMessageBytes = 1 << 20
	want.Heartbeat = 30 * time.Second
	want.ChannelMax = 128
	want.FrameMax = 65536
	want.HandshakeTimeout = 2500 * time.Millisecond
	want.MemoryBytes = 1e9
	want.LogLevel = slog.LevelWarn
	sample := readTestdata(t, "kancil.conf")
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"plain":            sample,
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":              "\uFEFF" + sample,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"no final newline": strings.TrimSpace(sample),
		"no spaces":        strings.ReplaceAll(sample, " = ", "="),
		"tabs":             strings.NewReplacer(" = ", "\t=\t", "\n", " \n\t").Replace(sample),
	} {
		got, notices, err := parseText(text)
		if err != nil || !reflect.DeepEqual(got, want) || len(notices) != 1 || notices[0].Line != 13 {
			t.Errorf("%s: got %+v, %v, %v", name, got, notices, err)
		}
	}
}

func TestSettings(t *testing.T) {
	t.Setenv("KANCIL_TEST_PORT", "5700")
	addrs := func(addrs ...string) func(*Config) { return func(c *Config) { c.AMQPAddrs = addrs } }
	memory := func(bytes int64) func(*Config) { return func(c *Config) { c.MemoryBytes = bytes } }
	for _, test := range []struct {
		text   string
		change func(*Config)
		notice string
	}{
		{"", memory(4 << 30), ""},
		{"heartbeat = 0", func(c *Config) { c.Heartbeat = 0 }, ""},
		{"heartbeat = '7' # quoted", func(c *Config) { c.Heartbeat = 7 * time.Second }, ""},
		{"heartbeat = x\nheartbeat = 7", func(c *Config) { c.Heartbeat = 7 * time.Second }, "k.conf:1: heartbeat has no effect: line 2 sets it again"},
		{"channel_max = 0", func(c *Config) { c.ChannelMax = 0 }, ""},
		{"frame_max = 4096", func(c *Config) { c.FrameMax = 4096 }, ""},
		{"frame_max = 1mb", func(c *Config) { c.FrameMax = 1 << 20 }, ""},
		{"max_message_size = 512MiB", func(c *Config) { c.MaxMessageBytes = 512 << 20 }, ""},
		{"data_dir = data", func(c *Config) { c.DataDir = "data" }, ""},
		{"listeners.tcp.default = 5673", addrs(":5673"), ""},
		{"listeners.tcp.1 = :::5673\nlisteners.tcp.2 = [::1]:1", addrs("[::]:5673", "[::1]:1"), ""},
		{`listeners.tcp.a\.b = localhost:$(KANCIL_TEST_PORT)`, addrs("localhost:5700"), ""},
		{"vm_memory_high_watermark.relative = 1", memory(testHostBytes), ""},
		{"vm_memory_high_watermark.relative = 0.0001", memory(32 << 20), "32 MiB is used"},
		{"vm_memory_high_watermark.absolute = 1GB", memory(1e9), ""},
		{"vm_memory_high_watermark.absolute = 1Gi", memory(1 << 30), ""},
		{"vm_memory_high_watermark.absolute = 100000000", memory(1e8), ""},
		{"vm_memory_high_watermark.absolute = 1TB", memory(testHostBytes), "lowered to the memory available"},
		{"vm_memory_high_watermark.absolute = 512MiB\nvm_memory_high_watermark.relative = 0.9", memory(512 << 20), "k.conf:2: vm_memory_high_watermark.relative has no effect"},
		{"total_memory_available_override_value = 1000M", memory(4e8), ""},
		{"loopback_users.guest = true\nlog.console = true", func(*Config) {}, ""},
		{"tcp_listen_options.backlog = 128", func(*Config) {}, "tcp_listen_options.backlog has no effect"},
		{"motd_file = motd", func(*Config) {}, "does not have this feature"},
		{"disk_free_limit.absolute = 1GB\ndisk_free_limit.relative = 2", func(c *Config) { c.DiskFreeLimitBytes = 1e9 }, "takes precedence"},
		{"loopback_users = none", func(c *Config) { c.LoopbackUsers = nil }, ""},
		{"loopback_users.guest = false", func(c *Config) { c.LoopbackUsers = nil }, ""},
		{`loopback_users.a\.b = true`, func(c *Config) { c.LoopbackUsers = []string{"guest", "a.b"} }, ""},
		{"default_user_tags.administrator = false", func(c *Config) { c.DefaultUserTags = nil }, ""},
		{"auth_mechanisms.1 = EXTERNAL", func(c *Config) { c.AuthMechanisms = []string{"EXTERNAL"} }, "lets nobody in"},
		{"credential_validator.regexp = ^a", func(c *Config) { c.PasswordRules.Regexp = "^a" }, ""},
		{"credential_validator.regexp = ^a\n" + keyValidator + " = " + validatorNone, func(*Config) {}, "does not select it"},
		{"load_definitions = d.json\nmanagement.load_definitions = d.json", func(c *Config) { c.DefinitionsPaths = []string{"d.json"} }, ""},
		{"ssl_options.certfile = c", func(*Config) {}, "there is no TLS listener"},
		{"management.tcp.port = 80", func(c *Config) { c.HTTPAddrs = []string{":80"} }, ""},
		{"management.listener.ip = ::1", func(c *Config) { c.HTTPAddrs = []string{"[::1]:15672"} }, ""},
		{"management.listener.port = 443\nmanagement.listener.ssl = true\nmanagement.listener.ssl_opts.certfile = c", func(c *Config) {
			c.HTTPAddrs, c.HTTPTLSAddrs, c.HTTPTLS.CertFile = nil, []string{":443"}, "c"
		}, ""},
		{"prometheus.tcp.listener = none\nprometheus.ssl.certfile = c", func(c *Config) {
			c.MetricsAddrs, c.MetricsTLSAddrs, c.MetricsTLS.CertFile = nil, []string{"127.0.0.1:15691"}, "c"
		}, ""},
	} {
		want := defaults(testHostBytes)
		test.change(&want)
		got, notices, err := parseText(test.text)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q:\n got %+v, %v\nwant %+v", test.text, got, err, want)
		}
		if (len(notices) > 0) != (test.notice != "") || (len(notices) > 0 && !strings.Contains(notices[0].String(), test.notice)) {
			t.Errorf("%q: notices %v, want %q", test.text, notices, test.notice)
		}
	}
}

func TestErrorsNameLineKeyAndCureButNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"\n# note\nheartbaet = 5":                          "k.conf:3: heartbaet: unknown key; did you mean heartbeat?",
		"Heartbeat = 5":                                    "did you mean heartbeat?",
		"listener.tcp.default = 5672":                      "did you mean listeners.tcp.default?",
		"vm_memory_high_watermark = 0.4":                   "did you mean vm_memory_high_watermark.relative?",
		"log.console.levle = info":                         "did you mean log.console.level?",
		"colour = hunter2":                                 "k.conf:1: colour: unknown key; check its spelling",
		"heartbeat = 60s":                                  "heartbeat: give a whole number of seconds from 0 to 65535",
		"heartbeat = -1\nchannel_max = 65536":              "k.conf:2: channel_max: give a whole number",
		"heartbeat = # none":                               "heartbeat: the value is missing",
		"heartbeat = $(KANCIL_TEST_UNSET)":                 "KANCIL_TEST_UNSET is not set",
		"frame_max = 4095":                                 "from 4096 to 1048576 bytes",
		"max_message_size = 536870913":                     "(512MiB)",
		"handshake_timeout = 0":                            "milliseconds from 1",
		"vm_memory_high_watermark.relative = 40":           "such as 0.4",
		"vm_memory_high_watermark.relative = 0,4":          "such as 0.4",
		"vm_memory_high_watermark.relative = NaN":          "such as 0.4",
		"vm_memory_high_watermark.absolute = 1024":         "at least 32MiB",
		"vm_memory_high_watermark.absolute = 1.5GB":        "whole number",
		"vm_memory_high_watermark.absolute = 99999999PB":   "whole number",
		"listeners.tcp.1 = 127.0.0.1":                      "an address with a port",
		"listeners.tcp.1 = ::1":                            "an address with a port",
		"listeners.tcp.1 = 5672\nlisteners.tcp.2 = 5672":   "another listener has this address",
		"listeners.tcp = none":                             "needs at least one",
		"log.console.level = loud":                         "give one of debug",
		`data_dir = "/srv/a b"`:                            "use single quotes",
		"data_dir = ~/kancil":                              "$(HOME)",
		"data_dir = /srv/caf\xe9":                          "save the file as UTF-8",
		"include conf.d/*.conf":                            "k.conf:1: include is not supported",
		"[{rabbit, [{default_pass, <<\"hunter2\">>}]}].":   "Erlang terms",
		"default_pas = hunter2":                            "did you mean default_pass?",
		"default_pass hunter2":                             "k.conf:1: this is not a setting",
		"default_pass: hunter2=":                           "k.conf:1: this is not a setting",
		"default_pass = 'a\nhunter2=b'":                    "the quote is not closed",
		"default_pass = 'a'hunter2":                        "text follows the closing quote",
		"auth_backends.1 = ldap":                           "security setting",
		"auth_ldap.dn_lookup_bind.password = hunter2":      "security setting",
		"cluster_formation.classic_config.nodes.1 = a@one": "list the nodes in cluster.peers",

		"default_pass = encrypted:hunter2":           "k.conf:1: default_pass: values from rabbitmqctl encrypt_conf_value",
		"default_permissions.read = (hunter2":        "not a regular expression",
		"ssl_options.pasword = hunter2":              "did you mean ssl_options.password?",
		"management.tcp.prot = 1":                    "did you mean management.tcp.port?",
		"management.tcp.ip = hunter2":                "give an IP address",
		"management.disable_basic_auth = true":       "security setting",
		"ssl_options.crl_check = true":               "security setting",
		"ssl_options.verify = true":                  "give verify_peer or verify_none",
		"\nlisteners.ssl.default = 5671":             "k.conf:2: listeners.ssl.default: TLS needs a certificate",
		"management.ssl.port = 15671":                "set management.ssl.certfile",
		"prometheus.ssl.verify = verify_peer":        "set prometheus.ssl.cacertfile",
		"management.ssl.fail_if_no_peer_cert = true": "clients are not asked",
		"management.ssl.versions.1 = tlsv1.1":        "no version is left",
		"auth_mechanisms.1 = ANONYMOUS":              "no client could log in",
		"auth_mechanisms.1 = PLAN":                   "give PLAIN or",
		"definitions.import_backend = https":         "only from local_filesystem",
		"default_queue_type = stream":                "give classic or quorum",
		"connection_max = 0":                         "or infinity",
		"disk_free_limit.relative = NaN":             "such as 1.5",
	} {
		_, _, err := parseText(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
	}
}

func TestDataDirIsRelativeToTheFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "kancil.conf")
	if err := os.WriteFile(path, []byte("data_dir = data"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, _, err := Load(path)
	if want := filepath.Join(dir, "data"); err != nil || got.DataDir != want {
		t.Errorf("got %q, %v; want %q", got.DataDir, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readTestdata(f, "kancil.conf"))
	f.Add(readTestdata(f, "production.conf"))
	f.Add("vm_memory_high_watermark.absolute = 1Gi\r\nheartbaet = '1'")
	f.Add("\xff\xfea\x00=\x001\x00")
	f.Fuzz(func(t *testing.T, text string) {
		got, _, err := parseText(text)
		if err == nil {
			got.Cluster = Cluster{} // flags may complete it
			if err := got.Validate(); err != nil {
				t.Fatalf("accepted, but %v", err)
			}
		} else if located, ok := errors.AsType[*Error](err); !ok || located.Line < 1 {
			t.Fatalf("an error without a line: %v", err)
		}
	})
}
