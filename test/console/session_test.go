//go:build clients

package console

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

// A front is Nginx as docs/console.md sets it up. Nginx cannot pick a free port,
// so it listens on a Unix socket, to which a relay passes requests unchanged.
type front struct {
	t           *testing.T
	url, socket string
	stop        func()
}

func newFront(t *testing.T) *front {
	dir, err := os.MkdirTemp("", "nginx") // t.TempDir is too long for a socket
	expect.Must(t, err)
	f := &front{t: t, socket: filepath.Join(dir, "socket"), stop: func() {}}
	relay := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "nginx" },
		Transport: &http.Transport{DialContext: f.dial, DisableKeepAlives: true},
		ErrorLog:  log.New(t.Output(), "", 0),
	})
	f.url = relay.URL
	t.Cleanup(func() {
		relay.Close()
		f.stop()
		expect.Must(t, os.RemoveAll(dir))
	})
	return f
}

func (f *front) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", f.socket)
}

// passTo starts Nginx anew, since a broker has another address after each start.
func (f *front) passTo(s site) {
	f.stop()
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server {
				listen unix:%s;
				location %s {
					proxy_pass http://%s;
					proxy_set_header Host $http_host;
					proxy_set_header X-Forwarded-For $remote_addr;
				}
			}
		}`, f.socket, cmp.Or(s.prefix, "/"), s.HTTPAddr)
	dir := filepath.Dir(f.socket)
	expect.Must(f.t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	expect.Must(f.t, os.RemoveAll(f.socket))
	nginx := exec.Command(installed(f.t, "nginx", "nginx-light"), "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = f.t.Output()
	expect.Must(f.t, nginx.Start())
	f.stop = func() {
		expect.Must(f.t, nginx.Process.Kill())
		_ = nginx.Wait() // it reports the signal
	}
	harness.Eventually(f.t, func() error {
		conn, err := f.dial(f.t.Context(), "", "")
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func TestASessionBehindNginxOutlivesARestartButNotItsPassword(t *testing.T) {
	t.Parallel()
	s := startNode(t, "management.path_prefix = /mq")
	s.prefix = "/mq"
	s.do("PUT users/ada", `{"password":"first","tags":"administrator"}`)
	s.do("PUT "+path("queues", "/", awkward), `{"durable":true}`)
	f := newFront(t)
	f.passTo(s)

	b := open(t, f.url+"/mq#/queues")
	for _, refused := range [][3]string{{"ada", "wrong", "The user name or the password is wrong."}, {"guest", "guest", "not through a proxy"}} {
		b.fill("User name", refused[0], "Password", refused[1])
		b.press("Log in")
		b.sees(refused[2])
	}
	b.logIn("ada", "first")
	expect.Equal(t, "the cookies that scripts see", evaluate[string](b, "document.cookie"), "")
	b.press(awkward)
	b.lists(".title .badge", "running")

	s.Terminate()
	b.fill("Refresh", "2 s")
	b.sees("The connection to the broker is lost.", "Ready 0")
	s.Restart()
	f.passTo(s)
	b.lists(".lost")
	run(b, chromedp.Reload())
	b.lists(".title .badge", "running")

	s.do("PUT users/ada", `{"password":"second","tags":"administrator"}`)
	b.logIn("ada", "second")
	b.lists("h1", awkward)
	b.press("Log out")
	b.lists("h1", "Log in to Kancil")
	run(b, chromedp.Reload())
	b.lists("h1", "Log in to Kancil")
}

func TestTheFirstViewIsSmallAndAllFromTheBroker(t *testing.T) {
	t.Parallel()
	s := startNode(t)
	b := s.console()
	b.sees("Nothing needs attention.", "Free disk")
	const fetched = `[...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]`
	expect.EqualSlices(t, "hosts", evaluate[[]string](b, `[...new Set(`+fetched+`.map(e => new URL(e.name).host))]`), []string{s.HTTPAddr})
	size := evaluate[int](b, fetched+".reduce((sum, e) => sum + e.transferSize, 0)")
	if t.Logf("the first view took %d KiB", size>>10); size == 0 || size >= 200<<10 {
		t.Errorf("the first view took %d bytes, want under 200 KiB", size)
	}
}
