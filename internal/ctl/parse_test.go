package ctl

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestParseTakesOptionsAnywhere(t *testing.T) {
	type options = map[string]string
	for _, test := range []struct {
		line, args string
		options    options
		timeout    time.Duration
	}{
		{"-p v -q list_queues name", "name", options{"vhost": "v", "quiet": ""}, time.Minute},
		{"list_queues name --vhost=a=b messages -t 2", "name messages", options{"vhost": "a=b", "timeout": "2"}, 2 * time.Second},
		{"list_queues -t infinity --quiet=false", "", options{"timeout": "infinity"}, 0},
		{"--priority -1 set_policy a b c", "a b c", options{"priority": "-1"}, 0},
		{"-p list_users list_policies", "", options{"vhost": "list_users"}, 0},
		{"set_global_parameter n -1.5", "n -1.5", options{}, 0},
		{"add_user -- -u --help", "-u --help", options{}, 0},
		{"export_definitions -", "-", options{}, 0},
	} {
		in, err := Control("ctl").parse(strings.Fields(test.line))
		if err != nil || !slices.Equal(in.args, strings.Fields(test.args)) || !maps.Equal(in.options, test.options) || in.timeout != test.timeout {
			t.Errorf("%s: got %q, %q, %v, %v", test.line, in.args, in.options, in.timeout, err)
		}
	}
}

func TestMisuseIsExplainedWithoutThePassword(t *testing.T) {
	for line, want := range map[string]string{
		"":                                   "Usage",
		"add_user":                           "not enough arguments",
		"add_user ann hunter2 extra":         "too many arguments",
		"add_user ann -hunter2":              "Put -- before a password",
		"add_usr ann hunter2":                "Did you mean 'add_user'?",
		"--ulr http://a:hunter2@h status":    "Invalid options: --ulr",
		"status --ulr=http://a:hunter2@h":    "Invalid options for this command: --ulr",
		"http://a:hunter2@h status":          "not found",
		"list_users --priority 1":            "Invalid options for this command: --priority",
		"list_users -p":                      "--vhost needs a value",
		"list_queues name,colour":            "Info key(s) colour are not supported",
		"list_users --formatter erlang":      "--formatter takes",
		"list_users -t NaN":                  "--timeout takes",
		"set_permissions ann only two":       "not enough arguments",
		"clear_topic_permissions a b excess": "too many arguments",
	} {
		_, err := Control("ctl").parse(strings.Fields(line))
		f, ok := errors.AsType[*failure](err)
		if !ok || f.code != exitUsage || !strings.Contains(f.text, want) || strings.Contains(f.text, "hunter2") {
			t.Errorf("%s: got %v, want exit 64 and %q", line, err, want)
		}
	}
}

// The command is found before its own options are known, which works only while
// an option takes a value for every command or for none.
func TestAnOptionHasOneArity(t *testing.T) {
	plugins, _ := Linked("rabbitmq-plugins")
	for _, tool := range []Tool{Control("ctl"), plugins} {
		takesValue := map[string]bool{}
		for _, c := range tool.commands() {
			for _, o := range slices.Concat(globalOptions, c.options) {
				if before, seen := takesValue[o.long]; seen && before != (o.value != "") {
					t.Errorf("%s disagrees with another command about --%s", c.name, o.long)
				}
				takesValue[o.long] = o.value != ""
			}
		}
	}
}

func TestLinkedGoesByTheFileName(t *testing.T) {
	for program, want := range map[string]string{
		"/usr/sbin/rabbitmqctl":           "rabbitmqctl",
		`C:\bin\RabbitMQ-Diagnostics.EXE`: "rabbitmq-diagnostics",
		"rabbitmq-plugins.exe":            "rabbitmq-plugins",
		"/opt/rabbitmqctl/kancil":         "",
	} {
		if tool, linked := Linked(program); tool.name != want || linked != (want != "") {
			t.Errorf("%s acts as %q, want %q", program, tool.name, want)
		}
	}
}

func TestNodeOptionMustNameTheBrokersHost(t *testing.T) {
	for _, test := range []struct {
		wanted, urlHost string
		want            bool
	}{
		{"rabbit", "", true},
		{"rabbit@localhost", "", true},
		{"rabbit@HERE.example.com", "", true},
		{"rabbit@here2", "", false},
		{"rabbit@mq", "mq.example.com", true},
		{"kancil@node1", "mq.example.com", true},
		{"rabbit@here", "mq.example.com", false},
	} {
		if got := namesNode(test.wanted, "kancil@node1", test.urlHost, "here"); got != test.want {
			t.Errorf("-n %s through %q: got %v", test.wanted, test.urlHost, got)
		}
	}
}

func TestFillDoesNotReadValuesAsTemplates(t *testing.T) {
	if got, want := fill("{0} {1}", "{1}\n", "b"), `{1}\n b`; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}
