GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build demo test lint bench postgresql pgbouncer

build:
	go build -o bin/pgshunt ./cmd/pgshunt

# make demo ARGS='--listen 127.0.0.1:7432'
demo: postgresql build
	@bin/pgshunt demo $(ARGS)

test: postgresql
	go test -race -timeout 14m ./...

lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...

# make bench ARGS='-run select -rounds 5 -seconds 10'
bench: postgresql pgbouncer build
	go run ./bench -pgshunt bin/pgshunt $(ARGS)

# Debian keeps pgbouncer in /usr/sbin, and scripts/install.sh without root in the cache.
bench pgbouncer: export PATH := $(PATH):/usr/sbin:$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pgshunt/bin

postgresql pgbouncer:
	@scripts/install.sh $@
