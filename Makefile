export CGO_ENABLED ?= 0

# RUN picks end-to-end tests or benchmarks by regular expression.
RUN ?= .

.PHONY: build example test lint generate check-generated e2e bench

build:
	go build -o bin/kk ./cmd/kk

example: build
	bin/kk run examples/hello/pipeline.yaml

# The race detector needs a C compiler; without one the tests run without it.
RACE = $(shell command -v $$(go env CC) >/dev/null && echo -race)
test:
	CGO_ENABLED=$(if $(RACE),1,0) go test $(RACE) -timeout 25m ./...

lint:
	go vet -tags e2e,bench ./...
	tools=$$(test/install-tools lint) && $$tools/golangci-lint run ./...

generate:
	go generate ./...

check-generated:
	@before=$$(git status --porcelain; git diff | git hash-object --stdin) && $(MAKE) -s generate && \
	if [ "$$before" != "$$(git status --porcelain; git diff | git hash-object --stdin)" ]; then \
		git status --short; echo 'Generated files were out of date: commit what `make generate` changed.'; exit 1; fi

# These two need root on Debian, and micromamba.
WITH_TOOLS = tools=$$(test/install-tools system ansible kubernetes) && test/lab/lab build && PATH=$$tools:$$PATH KK=$(CURDIR)/bin/kk

e2e: build
	$(WITH_TOOLS) go test -v -count=1 -timeout 90m -tags e2e -run '$(value RUN)' ./test/e2e

bench: build
	$(WITH_TOOLS) go test -v -count=1 -timeout 90m -tags bench -run '^$$' -benchtime 1x -bench '$(value RUN)' ./test/bench
