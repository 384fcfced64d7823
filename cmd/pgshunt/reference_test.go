package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/manual"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// sameEntries compares what a page documents with what exists.
func sameEntries(t *testing.T, page manual.Page, documented, existing []string) {
	t.Helper()
	if len(existing) == 0 {
		t.Errorf("found nothing to compare %s with", page.Path)
	}
	for _, entry := range existing {
		if !slices.Contains(documented, entry) {
			t.Errorf("%s lacks %s", page.Path, entry)
		}
	}
	for _, entry := range documented {
		if !slices.Contains(existing, entry) {
			t.Errorf("%s has %s, which does not exist", page.Path, entry)
		}
	}
}

// firstColumn returns what a table's first column has in backquotes.
func firstColumn(section, title string) []string {
	var names []string
	for _, row := range manual.Table(section, title) {
		names = append(names, manual.Code(row[0])...)
	}
	return names
}

// signatures spells the routines of the shunt schema as the reference does.
const signatures = `
	SELECT format('shunt.%s(%s)', proname, regexp_replace(
		replace(pg_get_function_arguments(oid), ' DEFAULT ', ' = '), '\mIN |::\w+(\[\])?', '', 'g'))
	FROM pg_proc WHERE pronamespace = 'shunt'::regnamespace`

func TestTheSQLReference(t *testing.T) {
	page := manual.Read(t, "docs/sql.md")
	sections, conn := page.Sections(), pgtest.Connect(t, routertest.Cluster(t, 0).Home.URL)

	t.Run("procedures", func(t *testing.T) {
		var documented []string
		for heading, text := range sections {
			if strings.HasPrefix(strings.TrimSpace(text), "`shunt."+heading+"(") {
				documented = append(documented, manual.Code(text)[0])
			}
		}
		// Those that anyone may call are what the router puts in place of CREATE EXTENSION plproxy and its kin.
		sameEntries(t, page, documented, pgtest.Rows(t, conn, signatures+" AND prokind = 'p' AND proname !~ '^plproxy_'"))
	})

	// The catalog does not tell users' functions from the router's. One is for users if the manual tells them to call it.
	t.Run("functions", func(t *testing.T) {
		public := []string{"rebalance_plan", "signature", "drop_copied_guards"}
		for _, page := range manual.Pages(t) {
			for _, example := range page.Examples {
				public = append(public, submatches(`shunt\.(\w+)\(`, example.Code)...)
			}
		}
		sameEntries(t, page, firstColumn(sections["Functions"], "Function"),
			pgtest.Rows(t, conn, signatures+" AND prokind = 'f' AND proname = ANY ('{"+strings.Join(public, ",")+"}')"))
	})

	t.Run("views", func(t *testing.T) {
		var documented []string
		for heading, text := range sections {
			for _, column := range firstColumn(text, "Column") {
				documented = append(documented, heading+"."+column)
			}
		}
		// The router reads those that are left out on its clients' connections.
		sameEntries(t, page, documented, pgtest.Rows(t, conn, `
			SELECT format('shunt.%s.%s', relname, attname) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
			WHERE relnamespace = 'shunt'::regnamespace AND relkind = 'v' AND has_table_privilege('public', c.oid, 'SELECT')
			  AND relname NOT IN ('objects', 'user_objects', 'home_cursors', 'home_statements')`))
	})

	t.Run("settings", func(t *testing.T) {
		var existing []string
		for _, source := range manual.Sources(t) {
			if !strings.HasSuffix(source.Path, "_test.go") {
				existing = append(existing, submatches(`(?:current_setting\('|Setting += ")(shunt\.\w+)`, source.Text)...)
			}
		}
		sameEntries(t, page, firstColumn(sections["Settings"], "Setting"), existing)
	})
}

// submatches returns the first group of each match.
func submatches(pattern, text string) []string {
	var groups []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func TestTheCommandReference(t *testing.T) {
	// A flag is compared along with its command and its default.
	entry := func(section, flag, value string) string {
		if duration, err := time.ParseDuration(value); err == nil {
			value = duration.String()
		}
		return strings.TrimSpace(section + ": " + flag + " " + value)
	}
	page := manual.Read(t, "docs/commands.md")
	var documented, existing []string
	for heading, text := range page.Sections() {
		if heading != "Command reference" {
			documented = append(documented, heading)
		}
		for _, row := range manual.Table(text, "Flag") {
			for _, flag := range manual.Code(row[0]) {
				documented = append(documented, entry(heading, flag, strings.Trim(row[1], " `")))
			}
		}
	}
	program := kong.Must(&commands{}, defaults).Model.Node
	program.Name = "All commands"
	for _, command := range append(program.Leaves(true), program) {
		existing = append(existing, command.Name)
		for _, flag := range command.Flags {
			existing = append(existing, entry(command.Name, "--"+flag.Name, flag.Default))
		}
	}
	sameEntries(t, page, documented, existing)
}

func TestTheMetricsReference(t *testing.T) {
	s := newSite(t)
	certificate, key := filepath.Join(t.TempDir(), "certificate"), filepath.Join(t.TempDir(), "key")
	writeCertificate(t, "router", certificate, key)
	router := s.start("--tls-cert", certificate, "--tls-key", key)

	// A metric with labels appears when it first has a value.
	router.signal(syscall.SIGHUP)
	router.logs("reloaded --tls-cert")
	pgtest.Fails(t, s.connect(), "SELECT 1/0", "22012")
	primary := pgtest.Start(t, fixtures.Options{})
	pgshunt(t.Context(), t, 0, "", "install", primary.URL("postgres"))
	pgtest.Exec(t, s.connect(), fmt.Sprintf("CALL shunt.add_target('t', '%s'); CALL shunt.add_replica('t', '%s'); CALL shunt.enable_read_only_offload()",
		primary.URL("postgres"), pgtest.Standby(t, primary, nil).URL("postgres")))
	pgtest.Eventually(t, "the replica is watched", func() bool {
		_, scrape := s.get("/metrics")
		return strings.Contains(scrape, "pgshunt_replica_")
	})

	_, scrape := s.get("/metrics")
	page := manual.Read(t, "docs/operations.md")
	sameEntries(t, page, firstColumn(page.Sections()["Health and metrics"], "`pgshunt_`"), submatches(`# TYPE pgshunt_(\w+)`, scrape))
}
