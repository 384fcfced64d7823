// Package clients runs programs that use real drivers, on every layout and on one PostgreSQL, and compares what they print.
//
// Those that need more than Go and PostgreSQL are behind the build tag "drivers". make test-clients installs and runs them.
package clients

import (
	"bytes"
	_ "embed"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

//go:embed testdata/schema.sql
var schema string

var layouts = map[string]string{
	"mapped": `CALL shunt.add_mapping('public', 'accounts', 't2'); CALL shunt.add_mapping('public', 'entries', 't2')`,
	"copied": `CALL shunt.add_mapping('public', 'accounts', 't1'); CALL shunt.add_mapping('public', 'entries', 't1');
		CALL shunt.add_mapping('public', 'accounts', 't2'); CALL shunt.add_mapping('public', 'entries', 't2')`,
	"distributed": `CALL shunt.distribute_table('accounts', key => 'id', targets => '{t1,t2}');
		CALL shunt.distribute_table('entries', key => 'account_id', colocate_with => 'accounts')`,
}

// A program uses the database at a URL, and returns its transcript.
type program func(t *testing.T, url string) string

// onEveryLayout requires a program to give one PostgreSQL's transcript.
func onEveryLayout(t *testing.T, run program) {
	want := run(t, routertest.Reference(t, schema))
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := routertest.New(t, 2)
			pgtest.Must(t, fixtures.Exec(t.Context(), r.URL, schema, layout))
			sameTranscript(t, run(t, r.URL), want)
		})
	}
}

func sameTranscript(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"\n(the end)", "\n"), strings.Split(want+"\n(the end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d differs, after\n%.400s\ngot  %.2000s\nwant %.2000s", i+1, strings.Join(wantLines[max(i-2, 0):i], "\n"), gotLines[i], wantLines[i])
		}
	}
}

// output runs a command in testdata, and returns what it prints. It must succeed and print something.
func output(t *testing.T, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var complaints bytes.Buffer
	cmd.Dir, cmd.Stderr = "testdata", &complaints
	cmd.Env = append(os.Environ(), "PGCLIENTENCODING=UTF8", "PYTHONUTF8=1", "PYTHONHASHSEED=0", "PYTHONDONTWRITEBYTECODE=1")
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("%s: %v\n%s\n%s", command, err, out[max(len(out)-500, 0):], &complaints)
	}
	return string(out) + complaints.String()
}

func TestPsql(t *testing.T) {
	psql, err := fixtures.Binary("psql")
	pgtest.Must(t, err)
	onEveryLayout(t, func(t *testing.T, url string) string {
		return output(t, psql, "--no-psqlrc", "--echo-queries", "--file=session.psql", url)
	})
}
