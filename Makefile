# `make test` and `make generate` need only Go.

GOLANGCI_LINT_VERSION := 2.15.0

# Every internal package but those that start no goroutine and take no lock.
RACE_PACKAGES = $(shell go list ./internal/... | grep -vE '/internal/(amqpjson|config|ctl|definitions|keyindex|route|settings|wire)(/|$$)')

.PHONY: test test-clients test-console faults console lint lint-console install-lint race generate

test:
	go test ./...

# Real client libraries against the broker. A test whose library is missing
# fails and says how to install it. The cache cannot see those libraries.
test-clients:
	go test -tags clients -count=1 ./test/clients

# The console in Chromium, also behind Nginx.
test-console: console/node_modules
	go test -tags clients -count=1 ./test/console

# Real nodes under load, killed, frozen and partitioned in network namespaces of
# their own. Needs Linux, iproute2 and util-linux, but not root. SEED=0 draws a seed.
DURATION ?= 10m
SEED ?= 0
NODES ?= 3
faults:
	cd test/faults && go test -tags faults -timeout 0 -duration $(DURATION) -seed $(SEED) -nodes $(NODES)

# The bundle is committed, so that `go build` needs no Node.
console: console/node_modules
	npm run --prefix console build

# Types, the linter, and that the committed bundle is what its source builds.
lint-console: console/node_modules
	npm run --prefix console check

console/node_modules: console/package-lock.json
	npm ci --prefix console --ignore-scripts --no-audit --no-fund
	touch $@

lint:
	@command -v golangci-lint >/dev/null || { echo 'golangci-lint is missing: run make install-lint' >&2; exit 1; }
	go vet -tags clients,faults ./...
	golangci-lint run

# The linter stays out of go.mod, so that its modules are not the broker's.
install-lint:
	golangci-lint version --short 2>/dev/null | grep -qxF '$(GOLANGCI_LINT_VERSION)' || \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

# Needs a C compiler. Under test/ the broker's process is checked too. -short
# runs fewer seeds. -cpu 1 is for synctest: the race detector can crash when two
# threads run one bubble's timers at once (https://go.dev/issue/78156).
# bcrypt's cipher is left unchecked, or each login would take seconds.
race: export GOFLAGS := $(shell go env GOFLAGS) -gcflags=golang.org/x/crypto/blowfish=-race=false
race: export GORACE = atexit_sleep_ms=0
race:
	go test -race -short -cpu 1 $(RACE_PACKAGES) ./test/simulation
	go test -race -short $(filter-out %/simulation,$(shell go list ./test/...))

generate:
	go generate ./...
