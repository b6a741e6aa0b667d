package definitions

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/kancilmq/kancil/internal/catalog"
	"github.com/kancilmq/kancil/internal/password"
	"github.com/kancilmq/kancil/internal/settings"
	"github.com/kancilmq/kancil/internal/wire"
)

// entriesOf returns a section's entries with their keys, and themselves, in order.
func entriesOf(t *testing.T, text, section string) (entries []string) {
	t.Helper()
	var sections map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(text), &sections))
	var decoded []map[string]any
	must(t, json.Unmarshal(sections[section], &decoded))
	for _, entry := range decoded {
		delete(entry, "default_queue_type") // which RabbitMQ has only in a vhost's metadata
		encoded, err := json.Marshal(entry)
		must(t, err)
		entries = append(entries, string(encoded))
	}
	slices.Sort(entries)
	return entries
}

var vhostSections = []string{"parameters", "policies", "queues", "exchanges", "bindings"}

func wantSameEntries(t *testing.T, got, want string, sections ...string) {
	t.Helper()
	for _, section := range sections {
		if got, want := entriesOf(t, got, section), entriesOf(t, want, section); !slices.Equal(got, want) {
			t.Errorf("the %s are\n%s\nwant\n%s", section, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestRabbitMQsExportComesBackEntryForEntry(t *testing.T) {
	original := sample(t, "rabbitmq-4")
	c := catalogOf(t, original)
	wantSameEntries(t, exported(t, c, ""), original, append(vhostSections, "users", "vhosts", "permissions", "topic_permissions", "global_parameters")...)
	wantSameEntries(t, exported(t, c, "orders"), sample(t, "rabbitmq-4-vhost"), vhostSections...)

	if limit, _ := catalog.Get(c, catalog.Limit{VHost: "orders", Name: catalog.MaxConnections}); limit.Value != 500 {
		t.Errorf("the vhost's limit is %d, want 500", limit.Value)
	}
	if limit := c.VHost("/").Find("jobs.bulk").Settings().MaxLength; limit != 5_000_000 {
		t.Errorf("the operator policy gives a length of %d, want 5000000", limit)
	}
}

func TestAnExportOfRabbitMQ3Imports(t *testing.T) {
	c := catalogOf(t, sample(t, "rabbitmq-3"))
	wantText(t, exported(t, c, ""),
		`"hashing_algorithm":"rabbit_password_hashing_md5","tags":["management","policymaker"],"limits":{}`,
		`"limits":{"max-channels":40}`,
		`"metadata":{"description":"Default virtual host","tags":[]}`,
		`"metadata":{"description":"","tags":["eu","paid"],"default_queue_type":"quorum"}`,
		`{"vhost":"billing","component":"vhost-limits","name":"limits","value":{"max-queues":50}}`,
		`"apply-to":"all","definition":{"ha-mode":"all"`)
	if limit := c.VHost("/").Find("work").Settings().MaxLength; limit != 7 {
		t.Errorf("the policy with ha-mode gives a length of %d, want 7", limit)
	}
	if label := c.VHost("billing").Find("invoices").Label(); label != settings.Classic {
		t.Errorf("a queue of type classic became %s", label)
	}
}

func TestAFileGoesIntoTheVHostThatIsNamed(t *testing.T) {
	for _, name := range []string{"rabbitmq-4-vhost", "rabbitmq-4"} {
		c := catalogOf(t, `{"vhosts":[{"name":"copy"}]}`)
		must(t, load(c, sample(t, name), "copy"))
		if c.VHost("copy").Find("orders.dead") == nil || len(c.VHosts()) != 1 || len(catalog.All[catalog.User](c)) != 0 {
			t.Errorf("%s gave:\n%s", name, exported(t, c, ""))
		}
	}
}

func TestFilesSavedOnWindowsImport(t *testing.T) {
	text := strings.ReplaceAll(sample(t, "rabbitmq-4"), "Order processing", "Pesanan ☕")
	want := exported(t, catalogOf(t, text), "")
	for name, e := range map[string]encoding.Encoding{
		"UTF-8": unicode.UTF8BOM, "UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved, err := e.NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		must(t, err)
		if got := exported(t, catalogOf(t, saved), ""); got != want {
			t.Errorf("%s gave:\n%s", name, got)
		}
	}
}

func TestAnExportLeavesOutWhatIsNotToBeImported(t *testing.T) {
	c := catalogOf(t, `{"vhosts":[{"name":"/"}],"exchanges":[{"vhost":"/","name":"later","type":"x-delayed-message","arguments":{"x-delayed-type":"direct"}}]}`)
	v := c.VHost("/")
	for _, spec := range []catalog.QueueSpec{{Name: "mine", Owner: 7}, {Name: "odd\xff", Durable: true}} {
		_, _, err := v.DeclareQueue(spec)
		must(t, err)
		must(t, v.Bind(catalog.BindingSpec{Source: "amq.direct", Destination: spec.Name, Key: "\x80"}, 7))
	}
	_, err := v.DeclareReplyQueue(7)
	must(t, err)

	text := exported(t, c, "")
	for section, want := range map[string]int{"queues": 1, "exchanges": 1, "bindings": 1} {
		if got := entriesOf(t, text, section); len(got) != want {
			t.Errorf("the %s are %s, want %d", section, got, want)
		}
	}
	wantText(t, text, `"arguments":{"x-queue-type":"classic"}`)
	if bound := catalogOf(t, text).VHost("/").Find("odd\xff").Incoming(); len(bound) != 1 || bound[0].Key != "\x80" {
		t.Errorf("names that are not UTF-8 came back as %+v", bound)
	}
}

func TestABadImportNamesItsEntryAndChangesNothing(t *testing.T) {
	const secret = "s3cret"
	c := catalogOf(t, sample(t, "rabbitmq-4"))
	before := exported(t, c, "")
	for section, want := range map[string]string{
		"\n\"users\":[{\"password\":s3cret}]":                                         "line 2, column 22: this is not valid JSON",
		`"users":{"password":"s3cret"}`:                                               "users: it must be an array",
		`"users":["s3cret"]`:                                                          "entry 1 of users: it must be an object",
		`"users":[{"name":"a"},{"name":"b","password":["s3cret"]}]`:                   `entry 2 of users ('b'): "password" must be a string`,
		`"users":[{"name":"b","password_hash":"s3cret"}]`:                             "entry 1 of users ('b'): password_hash is not base64",
		`"users":[{"name":"b","password":"s3cret","password_hash":"s3cret"}]`:         "both a password and a password_hash",
		`"users":[{"name":"b","limits":{"max-channels":"many"}}]`:                     `the limit "max-channels" must be an integer`,
		`"permissions":[{"user":"nobody","vhost":"/"}]`:                               "permission of user 'nobody' in vhost '/': no user 'nobody'",
		`"permissions":[{"user":"guest","vhost":"/","read":"("}]`:                     "permission of user 'guest' in vhost '/'",
		`"parameters":[{"vhost":"/","component":"x","name":"p","value":"s3cret"}]`:    "component 'x' not found",
		`"parameters":[{"vhost":"/","component":"operator_policy","name":"p"}]`:       "entry 1 of parameters ('p'): it has no value",
		`"policies":[{"vhost":"/","name":"p","definition":{"max-length":1}}]`:         "it has no pattern",
		`"policies":[{"vhost":"/","name":"p","pattern":"","definition":{"typo":1}}]`:  `policy 'p' in vhost '/': "typo" is not a recognised`,
		`"queues":[{"name":"q"}]`:                                                     "entry 1 of queues ('q'): it names no vhost",
		`"queues":[{"name":"q","vhost":"/","durable":1}]`:                             `"durable" must be true or false`,
		`"queues":[{"name":"q","vhost":"absent"}]`:                                    "queue 'q' in vhost 'absent': no such vhost",
		`"queues":[{"name":"q","vhost":"/","arguments":{"x-expires":0}}]`:             "queue 'q' in vhost '/': invalid arg 'x-expires'",
		`"exchanges":[{"name":"x","vhost":"/","type":"nonsense"}]`:                    "exchange 'x' in vhost '/'",
		`"bindings":[{"vhost":"/","source":"jobs","destination":"q"}]`:                `"destination_type" must be queue or exchange`,
		`"bindings":[{"vhost":"/","source":"jobs","destination_type":"queue"}]`:       "binding of 'jobs' to ''",
		`"global_parameters":[{"name":"cluster_name","value":{"password":"s3cret"}}]`: "global parameter 'cluster_name'",
	} {
		err := load(c, `{"vhosts":[{"name":"new"}],`+section+`}`, "")
		reply, ok := errors.AsType[*wire.Error](err)
		if !ok || reply.Code != wire.PreconditionFailed || !strings.Contains(reply.Detail, want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s gave %v, want %s", section, err, want)
		}
	}
	for _, text := range []string{"", "null", "[]", "{"} {
		if load(c, text, "") == nil {
			t.Errorf("%q was imported", text)
		}
	}
	if after := exported(t, c, ""); after != before {
		t.Errorf("the definitions became:\n%s", after)
	}
}

func TestOwnHashesAreExportedAsBase64ForRabbitMQsSake(t *testing.T) {
	hash, err := password.NewVerifier().New(t.Context(), []byte("secret"))
	must(t, err)
	c := catalogOf(t, `{"users":[{"name":"u","hashing_algorithm":"`+hash.Algorithm+`","password_hash":"`+hash.Encoded+`"}]}`)
	text := exported(t, c, "")
	wantText(t, text, `"password_hash":"`+base64.StdEncoding.EncodeToString([]byte(hash.Encoded))+`"`)
	if u, _ := catalog.Get(catalogOf(t, text), catalog.User{Name: "u"}); u.Hash() != hash {
		t.Error("the hash came back changed")
	}
}

func TestABusyHasherIsNotTheFilesFault(t *testing.T) {
	_, err := Parse([]byte(sample(t, "rabbitmq-3")), "", func([]byte) (password.Hash, error) { return password.Hash{}, password.ErrBusy })
	if !errors.Is(err, password.ErrBusy) {
		t.Errorf("got %v", err)
	}
}

func TestAFolderIsOneImportWhoseErrorsNameTheFile(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write(".hidden", "not JSON")
	write("1.json", `{"queues":[{"vhost":"v","name":"q"}]}`)
	write("2.json", `{"vhosts":[{"name":"v"}]}`)
	importAll := func() (digest string, err error) {
		files, err := ReadFiles([]string{dir})
		must(t, err)
		d, err := files.Parse(fastHash)
		must(t, err)
		return files.Digest(), files.Locate(newCatalog(t).Import(d))
	}
	good, err := importAll()
	must(t, err)

	write("2.json", `{"vhosts":[{"name":"w"}]}`)
	bad, err := importAll()
	if want := filepath.Join(dir, "1.json") + ": queue 'q' in vhost 'v': no such vhost"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if good == bad {
		t.Error("the digest did not change with the contents")
	}
}

// FuzzImport checks that whatever imports is exported as a file that imports unchanged.
func FuzzImport(f *testing.F) {
	for _, name := range []string{"rabbitmq-3", "rabbitmq-4", "rabbitmq-4-vhost"} {
		f.Add(sample(f, name))
	}
	f.Add(`{"vhosts":[{"name":"v"}],"queues":[{"vhost":"v","name":"a"},{"vhost":"v","name":"b"}],
		"parameters":[{"vhost":"v","component":"vhost-limits","value":{"max-queues":2}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		c := newCatalog(t)
		empty := exported(t, c, "")
		err := load(c, text, "")
		first := exported(t, c, "")
		if err != nil && first != empty {
			t.Fatalf("%v, yet it left:\n%s", err, first)
		}
		if second := exported(t, catalogOf(t, first), ""); second != first {
			t.Fatalf("the export\n%s\ncame back as\n%s", first, second)
		}
	})
}

// A limit may be lowered under what exists, and the export must still restore all of it.
func TestAnExportWithMoreQueuesThanItsLimitImports(t *testing.T) {
	c := catalogOf(t, sample(t, "rabbitmq-4"))
	_, err := c.Put(catalog.Limit{VHost: "orders", Name: catalog.MaxQueues, Value: 1})
	must(t, err)
	text := exported(t, c, "")
	if again := exported(t, catalogOf(t, text), ""); again != text {
		t.Errorf("it came back as:\n%s", again)
	}
	if err := load(c, `{"queues":[{"name":"more"}]}`, "orders"); err == nil {
		t.Error("an import passed a limit that was in force")
	}
}
