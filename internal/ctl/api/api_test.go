package api

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

func TestANameCannotAimARequestElsewhere(t *testing.T) {
	requests := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.RequestURI
		http.Redirect(w, r, "/api/vhosts/other", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	client, err := Open(Flags{URL: new(server.URL + "/proxy/api/")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.Call(t.Context(), http.MethodDelete, Path{"queues", "", "q"}); !errors.Is(err, ErrEmptyName) {
		t.Errorf("an empty name gave %v", err)
	}
	if err := client.Call(t.Context(), http.MethodDelete, Path{"queues", "..", "a/b?#%"}); !Refused(err, http.StatusTemporaryRedirect) {
		t.Errorf("a redirect gave %v", err)
	}
	close(requests)
	var got []string
	for request := range requests {
		got = append(got, request)
	}
	if want := []string{"/proxy/api/queues/%2E%2E/a%2Fb%3F%23%25"}; !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q", got, want)
	}
}

func TestFlagsBeatTheEnvironmentAndAURLBeatsAFolder(t *testing.T) {
	both := map[string]string{URLVariable: "http://variable", DataDirVariable: "variable-dir"}
	for _, test := range []struct {
		flags Flags
		env   map[string]string
		want  string
	}{
		{Flags{URL: new("https://flag")}, both, "flag"},
		{Flags{DataDir: new("flag-dir")}, both, "flag-dir"},
		{Flags{}, both, "variable"},
		{Flags{}, map[string]string{DataDirVariable: "variable-dir"}, "variable-dir"},
	} {
		client, err := Open(test.flags, func(name string) string { return test.env[name] })
		if err != nil || client.host+client.dataDir != test.want {
			t.Errorf("got %+v, %v; want %s", client, err, test.want)
		}
	}
}
