package ctl_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kancilmq/kancil/internal/control"
)

// mock gives the answers that a real broker cannot be made to give on demand:
// a redrive that fails or never ends, an alarm, a reply that never comes.
// Requests that change something are appended to the script's file "requests".
type mock struct {
	log *os.File

	mu      sync.Mutex // guards stopped
	stopped bool
}

func serveMock(ts *testscript.TestScript, _ bool, _ []string) {
	dataDir := ts.Getenv("KANCIL_DATA_DIR")
	ts.Check(os.MkdirAll(dataDir, 0o700))
	listener, err := control.Listen(dataDir)
	ts.Check(err)
	log, err := os.Create(ts.MkAbs("requests"))
	ts.Check(err)
	m, mux := &mock{log: log}, http.NewServeMux()
	for pattern, answer := range map[string]struct {
		status int
		body   string
	}{
		"GET /api/overview":                {200, `{"node":"kancil@mock","product_name":"Kancil"}`},
		"GET /api/health/checks/alarms":    {503, `{"status":"failed","alarms":[{"node":"kancil@mock","resource":"disk space"},{"node":"kancil@far","resource":"memory"}]}`},
		"GET /api/queues/v":                {200, `[{"name":"dead"},{"name":"deep"},{"name":"de\u001b[2J"},{"name":"de$(x)"}]`},
		"PUT /api/queues/v/dead/{action}":  {204, ``},
		"POST /api/queues/v/busy/redrive":  {409, `{"error":"conflict","reason":"a redrive is running"}`},
		"POST /api/queues/v/{q}/redrive":   {202, `{"state":"running","total":5,"moved":0,"skipped":0}`},
		"GET /api/queues/v/dead/redrive":   {200, `{"state":"finished","total":5,"moved":4,"skipped":1}`},
		"GET /api/queues/v/broken/redrive": {200, `{"state":"failed","total":5,"moved":2,"skipped":0,"error":"the disk is full"}`},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(answer.status)
			_, _ = io.WriteString(w, answer.body)
		})
	}
	mux.HandleFunc("GET /api/queues/v/endless/redrive", m.endless)
	mux.HandleFunc("DELETE /api/queues/v/endless/redrive", m.endless)
	mux.HandleFunc("GET /api/queues/v/deep/messages", deepQueue)
	mux.HandleFunc("GET /api/users", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("POST /api/shutdown", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
		_ = listener.Close()
	})
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintln(log, r.Method, r.URL.EscapedPath(), string(body))
		}
		mux.ServeHTTP(w, r)
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	ts.Defer(func() {
		_ = server.Close()
		serving.Wait()
		_ = log.Close()
	})
}

// endless is a redrive that runs until it is stopped. It logs each look at it,
// so that a script knows when to interrupt.
func (m *mock) endless(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case r.Method == http.MethodDelete:
		m.stopped = true
		w.WriteHeader(http.StatusNoContent)
	case m.stopped:
		fmt.Fprint(w, `{"state":"stopped","total":5,"moved":3,"skipped":0}`)
	default:
		fmt.Fprintln(m.log, "polled")
		fmt.Fprint(w, `{"state":"running","total":5,"moved":1,"skipped":0}`)
	}
}

// deepQueue holds 2,500 messages, the first of them waiting.
func deepQueue(w http.ResponseWriter, r *http.Request) {
	skip, _ := strconv.Atoi(r.FormValue("skip"))
	count, _ := strconv.Atoi(r.FormValue("count"))
	if count > 1000 {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	var items []string
	for i := skip; i < min(skip+count, 2500); i++ {
		state := `"state":"ready","properties":[]`
		if i == 0 {
			state = `"state":"waiting","due_at":"2030-01-02T03:04:05Z","properties":{"priority":3}`
		}
		items = append(items, fmt.Sprintf(`{%s,"exchange":"","routing_key":"deep","payload_encoding":"string",`+
			`"payload":"m%04d\n\u001b","payload_bytes":7}`, state, i+1))
	}
	fmt.Fprint(w, "["+strings.Join(items, ",")+"]")
}
