version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        shipped: # pgshunt demo links fixtures, fixtures/cluster and fixtures/shop
          list-mode: lax
          files: ["!$test", "!**/fixtures/{pgtest,routertest,manual}/**"]
          deny:
            - {pkg: testing, desc: the router must not link code that is for tests}
            - {pkg: github.com/pgshunt/pgshunt/fixtures/pgtest, desc: it is for tests}
            - {pkg: github.com/pgshunt/pgshunt/fixtures/routertest, desc: it is for tests}
            - {pkg: github.com/pgshunt/pgshunt/fixtures/manual, desc: it is for tests}
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - github.com/pgshunt/pgshunt/fixtures/pgtest.Fails # it returns the error that it wanted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [errcheck]
        text: "[cC]lose` is not checked"

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/pgshunt/pgshunt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
