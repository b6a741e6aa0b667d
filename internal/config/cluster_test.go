package config

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const testSecret = "hunter2-hunter2-hunter2"

func secretFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestClusterSettings(t *testing.T) {
	t.Setenv("KANCIL_TEST_NODE", "kancil@mq-1")
	dir := filepath.Dir(secretFile(t, testSecret+"\n"))
	const node = "cluster.node_name = $(KANCIL_TEST_NODE)\n"
	for text, want := range map[string]Cluster{
		node: {NodeName: "kancil@mq-1", TLS: defaultTLS(), Shards: 6},
		node + `cluster.addr = 0.0.0.0:7000
			cluster.peers = kancil@mq-1=mq_1:7000, n2 = [fd00::2]:7000,
			cluster.secret_file = secret
			cluster.shards = 64`: {
			NodeName: "kancil@mq-1", Addr: "0.0.0.0:7000", Peers: []Peer{{"kancil@mq-1", "mq_1:7000"}, {"n2", "[fd00::2]:7000"}},
			Secret: []byte(testSecret), TLS: defaultTLS(), Shards: 64,
		},
		node + `cluster.addr = 10.0.0.1:7000
			cluster.ssl.certfile = c
			cluster.ssl.cacertfile = ca
			cluster.ssl.password = p
			cluster.ssl.verify = verify_peer
			cluster.ssl.versions.1 = tlsv1.3`: {
			NodeName: "kancil@mq-1", Addr: "10.0.0.1:7000", Shards: 6,
			TLS: TLS{CertFile: filepath.Join(dir, "c"), CACertFile: filepath.Join(dir, "ca"), KeyPassword: "p", Depth: 10},
		},
	} {
		got, notices, err := parse(filepath.Join(dir, "k.conf"), []byte(text), testHostBytes)
		if err != nil || len(notices) > 0 || !reflect.DeepEqual(got.Cluster, want) {
			t.Errorf("%s:\n got %+v, %v, %v\nwant %+v", text, got.Cluster, notices, err, want)
		}
		if err := got.Validate(); err != nil || got.Cluster.Enabled() != (text != node) {
			t.Errorf("%s: enabled is %v, error %v", text, got.Cluster.Enabled(), err)
		}
	}
}

func TestClusterErrorsNameSettingAndCure(t *testing.T) {
	t.Setenv("SECRET", secretFile(t, testSecret))
	t.Setenv("SHORT", secretFile(t, "  hunter2-hunter2  \r\n"))
	t.Setenv("LONG", secretFile(t, strings.Repeat("hunter2", 1000)))
	const (
		named  = "cluster.node_name = a\ncluster.addr = a:1\n"
		secret = named + "cluster.secret_file = $(SECRET)\n"
	)
	for _, test := range [][2]string{
		{"cluster.node_name = a b", "k.conf:1: cluster.node_name: give a name of 1 to 64"},
		{"cluster.node_name = " + strings.Repeat("a", 65), "give a name of 1 to 64"},
		{"cluster.addr = 7000", "cluster.addr: give HOST:PORT"},
		{"cluster.addr = a:0", "a port from 1"},
		{"cluster.addr = 10.0.0.256:1", "give HOST:PORT"},
		{"cluster.peers = a=a:1,b:1", "cluster.peers: entry 2 is not NAME=HOST:PORT"},
		{"cluster.peers = a=a:1 b=b:1", "entry 1: give HOST:PORT"},
		{"cluster.peers = =a:1", "entry 1: give a name"},
		{"cluster.peers = a=[::]:1", "entry 1 means every interface"},
		{"cluster.peers = a=a:1,b=b:1,a=c:1", "entries 1 and 3 have the same name"},
		{"cluster.peers = a=mq:1,b=MQ:01", "entries 1 and 2 have the same address"},
		{"cluster.peers = a=[::1]:1,b=[0::1]:1", "the same address"},
		{"cluster.shards = 0", "shards from 1 to 64"},
		{"cluster.shards = 65", "shards from 1 to 64"},
		{"cluster.secret_file = hunter2", "cluster.secret_file: cannot read the file"},
		{"cluster.secret_file = $(SHORT)", `shorter than 16 bytes; run "openssl rand`},
		{"cluster.secret_file = $(LONG)", "more than 4096 bytes"},
		{"cluster.secret = hunter2", "unknown key"},
		{"cluster.ssl.verify = verify_none", "always verify each other"},
		{"cluster.ssl.fail_if_no_peer_cert = false", "always verify each other"},
		{"cluster.ssl.versions.1 = tlsv1.2", "always use TLS 1.3"},

		{"cluster.peers = a=a:1", "cluster.peers (--cluster-peers) is for a cluster; set cluster.addr"},
		{"cluster.secret_file = $(SECRET)", "(--cluster-secret-file) is for a cluster"},
		{"cluster.ssl.certfile = c", "cluster.ssl is for a cluster"},
		{"cluster.shards = 3", "cluster.shards is for a cluster"},
		{"cluster.addr = a:1", "needs a name; set cluster.node_name"},
		{named, "need a shared secret or certificates"},
		{named + "cluster.ssl.certfile = c", "set cluster.ssl.cacertfile"},
		{named + "cluster.ssl.cacertfile = c", "set cluster.ssl.certfile"},
		{secret + "cluster.ssl.certfile = c", "remove one of them"},
		{secret + "cluster.peers = b=b:1", "does not list this node"},
		{secret + "cluster.addr = 0.0.0.0:1", "other nodes cannot dial"},
		{secret + "cluster.addr = :1", "other nodes cannot dial"},
	} {
		text, want := test[0], test[1]
		config, _, err := parseText(text)
		if err == nil {
			err = config.Validate()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no secret", text, err, want)
		}
	}
}

func TestClusterFilledInByAProgramIsChecked(t *testing.T) {
	c := Cluster{NodeName: "a", Addr: "a:1", Peers: []Peer{{"a", "a:1"}, {"a", "b:1"}}, Secret: []byte("short")}
	for _, want := range []string{"the same name", "shorter than 16 bytes", "cluster.shards is 0"} {
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSecretIsTheSameHoweverItWasSaved(t *testing.T) {
	const binary = "\x80\x81\x00\xfe0123456789ab\xff"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(testSecret + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for saved, want := range map[string]string{
		testSecret:                       testSecret,
		testSecret + "\n":                testSecret,
		"\uFEFF" + testSecret + "\r\n":   testSecret,
		"\n \t" + testSecret + " \r\n\n": testSecret,
		utf16:                            testSecret,
		"first line\r\nsecond line\r\n":  "first line\nsecond line",
		binary:                           binary,
	} {
		if got, err := ReadClusterSecret(secretFile(t, saved)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", saved, string(got), err)
		}
	}
}

func TestPrintingAClusterShowsNoSecret(t *testing.T) {
	show := func(secret string) string {
		c := Cluster{Secret: []byte(secret)}
		var out bytes.Buffer
		fmt.Fprintf(&out, "%v %+v %#v %s %x", c, &c, c, c.Secret, c.Secret)
		record := slog.Record{}
		record.Add("cluster", c, "secret", c.Secret)
		for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
			if err := handler.Handle(t.Context(), record); err != nil {
				t.Fatal(err)
			}
		}
		return out.String()
	}
	if one, other := show(testSecret), show("another"); one != other {
		t.Errorf("the output depends on the secret:\n%s\n%s", one, other)
	}
}
