package client

import (
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kancilmq/kancil/internal/wire"
)

func TestHeartbeatsAreSentAndExpected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		heard := make(chan int64)
		go func() {
			n, _ := io.Copy(io.Discard, far)
			heard <- n / wire.FrameOverhead
		}()
		c := NewConn(near)
		c.startHeartbeats(time.Minute)
		err := c.expect(&wire.ChannelOpenOk{})
		c.Abort()
		c.Close()
		if err == nil || !strings.Contains(err.Error(), "not even a heartbeat, for 3m") {
			t.Errorf("a silent broker gave %v", err)
		}
		if n := <-heard; n < 5 {
			t.Errorf("%d heartbeats in three intervals, want two in each", n)
		}
	})
}

func TestAMQPSVerifiesTheBroker(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	uri, err := ParseURI("amqps://" + server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := (Dialer{}).openSocket(t.Context(), uri); err == nil {
		t.Error("an unknown certificate was accepted")
	}
	uri.CACertFile = filepath.Join(t.TempDir(), "ca.pem")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(uri.CACertFile, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	socket, err := (Dialer{}).openSocket(t.Context(), uri)
	if err != nil {
		t.Fatal(err)
	}
	if err := socket.Close(); err != nil {
		t.Error(err)
	}
}

func TestURIsNeverShowTheirSecrets(t *testing.T) {
	for raw, want := range map[string]string{
		"amqp://":                                "amqp://",
		"amqp:///orders":                         "amqp:///orders",
		"amqp://app:hunter2@/orders":             "amqp:///orders",
		"amqp://app:hunter2@host":                "amqp://host:5672",
		"amqps://app:hunter2@[::1]/a%2Fb":        "amqps://[::1]:5671/a%2Fb",
		"amqps://host/%2F?password=hunter2":      "amqps://host:5671",
		"amqp://app:hunter2/x@host":              "",
		"amqp://app:1#hunter2@host":              "",
		"http://app:hunter2@host":                "",
		"amqp://app:hunter2@host?heartbeat=-1":   "",
		"amqp://app:hunter2@host?heartbeat=soon": "",
	} {
		switch uri, err := ParseURI(raw); {
		case want == "" && (err == nil || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s gave the error %v", raw, err)
		case want != "" && (err != nil || uri.String() != want):
			t.Errorf("%s gave %s and %v, want %s", raw, uri, err, want)
		}
	}
}
