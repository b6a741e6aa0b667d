//go:build clients

// Package console checks the web console in Chromium, against the real broker.
// It works the console by keyboard, and finds things by their labels.
// `make test-console` runs it.
package console

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/kancilmq/kancil/test/internal/expect"
	"github.com/kancilmq/kancil/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

//go:embed page.js
var pageScript string

// A browser has one tab. A script error or a breach of the content security policy fails the test.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func installed(t testing.TB, program, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("%v: run apt-get install %s", err, debianPackage)
	}
	return path
}

func open(t testing.TB, url string) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(installed(t, "chromium", "chromium")),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(harness.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var watcher sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		release()
		watcher.Wait()
	})
	expect.Must(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	watcher.Go(func() {
		for m, err := range messages {
			refusal := strings.HasPrefix(m.Text, "Failed to load resource") // tests provoke those
			if err == nil && !refusal && (m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException) {
				t.Errorf("the browser reports: %s", m.Text)
			}
		}
	})
	b := &browser{t, ctx}
	run(b, chromedp.Navigate(url))
	return b
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	expect.Must(b.t, err)
	return value
}

// command makes an action of one of the DevTools protocol's.
func command[P, R any](c cdp.Command[P, R], parameters P) chromedp.Action[R] {
	return func(ctx context.Context, _ *chromedp.Target) (R, error) { return chromedp.Call(ctx, c, parameters) }
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// call runs a function of page.js.
func call[T any](b *browser, function string, arguments ...any) T {
	b.t.Helper()
	list, err := json.Marshal(append([]any{}, arguments...))
	expect.Must(b.t, err)
	return evaluate[T](b, fmt.Sprintf("%s.%s(...%s)", strings.TrimRight(pageScript, ";\n"), function, list))
}

// until calls a function of page.js until it has no complaint.
func (b *browser) until(function string, arguments ...any) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		if complaint := call[string](b, function, arguments...); complaint != "" {
			return errors.New(complaint + ", in:\n" + evaluate[string](b, "document.body.innerText"))
		}
		return nil
	})
}

// visit goes to a view such as "queues?page=2", and returns the milliseconds that it took.
func (b *browser) visit(view string) float64 {
	b.t.Helper()
	return call[float64](b, "visit", "#/"+view)
}

func (b *browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("shows", text)
	}
}

func (b *browser) lists(selector string, want ...string) {
	b.t.Helper()
	b.until("lists", selector, want)
}

func (b *browser) press(label string) {
	b.t.Helper()
	b.pressIn("", label)
}

// pressIn presses a link or a button in the table's row that holds some text.
func (b *browser) pressIn(row, label string) {
	b.t.Helper()
	b.until("control", label, row)
	run(b, chromedp.KeyEvent(kb.Enter))
}

// fill takes labels and values in turn. A checkbox is toggled, whatever its value.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		b.until("field", pairs[0], pairs[1])
		switch kind := evaluate[string](b, "document.activeElement.type"); {
		case kind == "select-one":
		case kind == "checkbox":
			run(b, chromedp.KeyEvent(" "))
		case kind == "file":
			run(b, chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), pairs[1:2]))
		case pairs[1] == "":
			run(b, chromedp.KeyEvent(kb.Backspace))
		default:
			run(b, command(input.InsertText, input.InsertTextParams{Text: pairs[1]}))
		}
	}
}

// submit fills in the open dialog, presses one of its buttons and waits for it to close.
func (b *browser) submit(button string, pairs ...string) {
	b.t.Helper()
	b.lists("dialog[open] footer button:first-child", "Cancel")
	b.fill(pairs...)
	b.press(button)
	b.lists("dialog")
	b.until("settled")
}

func (b *browser) logIn(user, password string) {
	b.t.Helper()
	b.fill("User name", user, "Password", password)
	b.press("Log in")
	b.lists(".account .name", user)
}
