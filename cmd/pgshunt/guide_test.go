package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/check"
	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// A terminal has pgshunt and psql on its path, and a service file.
type terminal struct {
	*testing.T
	dir, services string
}

func newTerminal(t *testing.T) *terminal {
	term := &terminal{T: t, dir: t.TempDir()}
	psql, err := fixtures.Binary("psql")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(term.dir, "pgshunt"), fmt.Appendf(nil, "#!/bin/sh\n%s=1 exec %q \"$@\"\n", asCommand, os.Args[0]), 0o700))
	t.Setenv("PATH", strings.Join([]string{term.dir, filepath.Dir(psql), os.Getenv("PATH")}, ":"))
	t.Setenv("PGSERVICEFILE", filepath.Join(term.dir, "services"))
	return term
}

func (t *terminal) addService(name, address string) {
	u, err := url.Parse(address)
	must(t, err)
	t.services += fmt.Sprintf("[%s]\nhost=%s\nport=%s\nuser=%s\ndbname=%s\n", name, u.Hostname(), u.Port(), u.User, u.Path[1:])
	must(t, os.WriteFile(os.Getenv("PGSERVICEFILE"), []byte(t.services), 0o600))
}

// run gives a program its input, and returns what it prints.
func (t *terminal) run(input, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Contains(string(out), "WARNING") {
		t.Fatalf("%s%v\n%s", input, err, out)
	}
	return string(out)
}

func (t *terminal) psql(service, sql string) string {
	t.Helper()
	return t.run(sql, "psql", "-X", "--set=ON_ERROR_STOP=1", "service="+service)
}

// TestTheGuide runs docs/growing.md, with no table counting as small, while a client places orders.
func TestTheGuide(t *testing.T) {
	page, err := os.ReadFile("../../docs/growing.md")
	must(t, err)
	blocks := regexp.MustCompile("(?s)```(sql|sh)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	term, home := newTerminal(t), pgtest.Database(t, pgtest.Logical(t, 0))
	term.addService("home", home)
	for _, target := range []string{"t1", "t2", "t3"} {
		term.addService(target, pgtest.Database(t, pgtest.Logical(t, 0)))
	}
	term.psql("home", blocks[0][2]+`INSERT INTO countries VALUES ('se'); INSERT INTO customers (country) SELECT 'se' FROM generate_series(1, 500);
		SELECT format('ALTER DATABASE %I SET shunt.short_hold_limit = 0', current_database()) \gexec`)
	term.run(blocks[1][2], "sh", "-e")
	router := routertest.Serve(t, &cluster.Cluster{Home: cluster.Database{URL: home}}, server.Config{})
	term.addService("router", router.URL)

	var stop atomic.Bool
	var orders int
	var client sync.WaitGroup
	defer client.Wait()
	defer stop.Store(true)
	conn := router.Connect(t)
	client.Go(func() {
		for ; !stop.Load(); time.Sleep(5 * time.Millisecond) {
			orders++
			sql := fmt.Sprintf("BEGIN; INSERT INTO orders (customer_id, total) VALUES (%d, 1); UPDATE customers SET name = concat(name, '.') WHERE id = %[1]d; COMMIT", orders%500+1)
			if err := conn.Exec(t.Context(), sql).Close(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	var said string
	for _, block := range blocks[2:] {
		if block[1] == "sh" {
			said += term.run(block[2], "sh", "-e")
		} else {
			said += term.psql("router", block[2])
		}
	}
	stop.Store(true)
	client.Wait()
	for _, want := range []string{"rows/s, 0s left", "would move from t1 to t3", "all is well"} {
		contains(t, said, want)
	}
	pgtest.Want(t, pgtest.Connect(t, home), "SELECT count(*), count(DISTINCT id), (SELECT sum(length(name)) FROM customers), nextval('orders_id_seq') > max(id) FROM orders",
		fmt.Sprintf("%[1]d|%[1]d|%[1]d|t", orders))
}

func TestCheck(t *testing.T) {
	r := routertest.New(t, 3)
	conn, t1, t2 := r.Connect(t), pgtest.Connect(t, r.Targets[0].URL), pgtest.Connect(t, r.Targets[1].URL)
	pgtest.Exec(t, conn, `CREATE TABLE copied (id int PRIMARY KEY, v json); INSERT INTO copied VALUES (1, '1'), (2, '2');
		CREATE TABLE divided (id int REFERENCES copied); INSERT INTO divided VALUES (1), (2); CREATE TABLE whole (id int UNIQUE); CREATE TABLE third ();
		CALL shunt.add_mapping('public', 'copied', 't1'); CALL shunt.add_mapping('public', 'copied', 't2');
		CALL shunt.distribute_table('divided', method => 'list', key => 'id', bounds => '{1}', targets => '{t1,t2}');
		CALL shunt.add_mapping('public', 'whole', 't1'); CALL shunt.add_mapping('public', 'third', 't3')`)
	contains(t, pgshunt(t.Context(), t, 0, "", "check", "--home", r.Home.URL), "Checked home, 3 targets and 4 placed tables: all is well.")

	pgtest.Exec(t, t2, "UPDATE copied SET v = '3' WHERE id = 2; INSERT INTO divided VALUES (1)")
	pgtest.Exec(t, t1, "ALTER TABLE whole DROP CONSTRAINT whole_id_key")
	pgtest.Exec(t, t1, "BEGIN; PREPARE TRANSACTION 'forgotten'")
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[2].URL), "DELETE FROM shunt.acceptance")
	pgtest.Exec(t, pgtest.Connect(t, r.Home.URL), "INSERT INTO shunt.target VALUES ('t9', 9, 'host=127.0.0.1 port="+strings.Split(freeAddress(t), ":")[1]+"', '')")
	var report check.Report
	must(t, json.NewDecoder(strings.NewReader(pgshunt(t.Context(), t, 1, "", "check", "--home", r.Home.URL, "--format", "json"))).Decode(&report))
	var found []string
	remedies := map[check.Kind]string{}
	for _, f := range report.Findings {
		found, remedies[f.Kind] = append(found, fmt.Sprintf("%s %s %s", f.Kind, f.Database, f.Object)), f.Remedy
	}
	pgtest.SameRows(t, found, []string{"unreachable t9 ", "not_accepted t3 public", "in_doubt t1 forgotten",
		"schema_drift t1 public.whole", "copies_differ t2 public.copied", "misplaced_rows t2 public.divided"})
	refused := pgtest.Fails(t, conn, "CALL shunt.rebalance('divided', '{t1}')", "23514")
	contains(t, refused.Hint, "pgshunt check")

	// The remedies work as they are given.
	remedy := func(kind check.Kind, pattern string) string {
		return regexp.MustCompile(pattern).FindString(remedies[kind])
	}
	pgtest.Exec(t, t1, remedy(check.InDoubt, "ROLLBACK PREPARED '.*'"))
	pgtest.Want(t, t2, remedy(check.Misplaced, `DELETE .* RETURNING \*`), "1")
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[2].URL), remedy(check.NotAccepted, `CALL .*\)`))
	pgtest.Exec(t, conn, remedy(check.CopiesDiffer, `CALL .*\)`)+"; CALL shunt.add_mapping('public', 'whole', 't1'); CALL shunt.remove_target('t9')")
	pgshunt(t.Context(), t, 0, "", "check", "--home", r.Home.URL)
	pgtest.Want(t, t2, "TABLE copied ORDER BY id", "1|1", "2|2")
}
