GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pgshunt

.PHONY: build release demo test test-release test-clients test-versions soak lint bench postgresql pgbouncer plproxy sysbench

build:
	go build -o bin/pgshunt ./cmd/pgshunt

# make release VERSION=v1.0.0
release:
	@scripts/release.sh $(or $(VERSION),$$(git describe --tags --always --dirty 2>/dev/null || echo devel))

# make demo ARGS='--listen 127.0.0.1:7432'
demo: postgresql build
	@bin/pgshunt demo $(ARGS)

# Tests often wait for their servers, so three at a time keep two cores busy. Vetting is left to make lint.
GO_TEST := go test -vet off -parallel 3 -timeout 14m

# The race detector would otherwise sleep for a second at the end of each package.
test: postgresql plproxy
	GORACE=atexit_sleep_ms=0 $(GO_TEST) -race ./...

# Builds an archive, unpacks it elsewhere, and runs its demo.
test-release: postgresql
	go test -tags release -count 1 ./cmd/pgshunt -run '^TestRelease$$'

# Programs that use real drivers. make test-clients CLIENTS='Django JDBC'
CLIENTS ?= Psql Pgx Psycopg Asyncpg SQLAlchemy Node Django JDBC
test-clients: postgresql
	@scripts/drivers.sh $(CLIENTS)
	NODE_PATH=$(CACHE)/node/node_modules $(GO_TEST) -tags drivers ./e2e/clients -run "^Test($$(echo $(CLIENTS) | tr ' ' '|'))$$"

# The suite with each pair of home's version and the targets'.
# make test-versions VERSIONS=15-18 ARGS='-run Shop ./e2e'
VERSIONS ?= 18-18 15-18 18-15
test-versions: $(VERSIONS:%=test-versions-%)

test-versions-%: plproxy
	home=$$(scripts/version.sh $(word 1,$(subst -, ,$*))) && targets=$$(scripts/version.sh $(word 2,$(subst -, ,$*))) && \
	PGSHUNT_PG_BIN=$$home PGSHUNT_TARGET_PG_BIN=$$targets $(GO_TEST) $(or $(ARGS),./...)

# Mixed work with disconnects, cancels and restarts of targets, every answer checked. make soak TIME=90s
soak: postgresql
	go test -timeout 0 -count 1 -v ./e2e -run '^TestSoak$$' -soak.clients 1000 -soak.time $(or $(TIME),10m)

lint:
	go vet -tags drivers,release ./...
	$(GOLANGCI_LINT) run --build-tags drivers,release ./...

# make bench ARGS='-run select -rounds 5 -seconds 10'
bench: postgresql pgbouncer plproxy sysbench build
	go run ./bench -pgshunt bin/pgshunt $(ARGS)

# Debian keeps pgbouncer in /usr/sbin, and scripts/install.sh without root in the cache.
bench pgbouncer sysbench: export PATH := $(PATH):/usr/sbin:$(CACHE)/bin

postgresql pgbouncer plproxy sysbench:
	@scripts/install.sh $@
