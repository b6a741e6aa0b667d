# `make test` and `make generate` need only Go.

GOLANGCI_LINT_VERSION := 2.15.0

# Every package but those that start no goroutine and take no lock.
RACE_PACKAGES = $(shell go list ./... | grep -vE '/internal/(amqpjson|config|ctl|definitions|keyindex|route|settings|wire)(/|$$)')

.PHONY: test test-clients lint install-lint race generate

test:
	go test ./...

# Real client libraries against the broker. A test whose library is missing
# fails and says how to install it. The cache cannot see those libraries.
test-clients:
	go test -tags clients -count=1 ./test/clients

lint:
	@command -v golangci-lint >/dev/null || { echo 'golangci-lint is missing: run make install-lint' >&2; exit 1; }
	go vet -tags clients ./...
	golangci-lint run

# The linter stays out of go.mod, so that its modules are not the broker's.
install-lint:
	golangci-lint version --short 2>/dev/null | grep -qxF '$(GOLANGCI_LINT_VERSION)' || \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

# Needs a C compiler. Under test/ the broker's process is checked too. -short
# runs fewer seeds.
race:
	GORACE=atexit_sleep_ms=0 go test -race -short $(RACE_PACKAGES)

generate:
	go generate ./...
