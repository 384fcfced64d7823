package backup

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// runDocumented runs a script of docs/backup.md in a directory.
func runDocumented(t *testing.T, name, dir string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/backup.md")
	must(t, err)
	script := regexp.MustCompile("(?s)```bash\n# " + name + "\n(.*?)```").FindSubmatch(page)
	psql, err := fixtures.Binary("psql")
	must(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", "-c", string(script[1]))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(psql)+":"+os.Getenv("PATH"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// writeServices writes the service file for some databases.
func writeServices(t *testing.T, dir string, databases ...*cluster.Database) {
	t.Helper()
	var file strings.Builder
	for _, db := range databases {
		u, err := url.Parse(db.URL)
		must(t, err)
		fmt.Fprintf(&file, "[%s]\nhost=%s\nport=%s\nuser=%s\ndbname=%s\n", db.Name, u.Hostname(), u.Port(), u.User, u.Path[1:])
	}
	t.Setenv("PGSERVICEFILE", filepath.Join(dir, "services"))
	must(t, os.WriteFile(os.Getenv("PGSERVICEFILE"), []byte(file.String()), 0o600))
}

// transferDuring moves money between two targets for as long as work takes.
func transferDuring(t *testing.T, r *routertest.Router, work func()) {
	t.Helper()
	conn, stop := r.Connect(t), make(chan struct{})
	var transfers sync.WaitGroup
	defer transfers.Wait()
	defer close(stop)
	transfers.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
			}
			if err := conn.Exec(t.Context(), "UPDATE here SET cents = cents - 1; UPDATE there SET cents = cents + 1").Close(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	work()
}

func TestTheDocumentedBackupOfACluster(t *testing.T) {
	dir, old := t.TempDir(), pgtest.Shared(t, 0) // one version of the programs must serve all
	c, err := cluster.New(t.Context(), pgtest.Database(t, old), pgtest.Database(t, old), pgtest.Database(t, old), pgtest.Database(t, old))
	must(t, err)
	r := routertest.Serve(t, c, server.Config{})
	must(t, r.LoadShop(t.Context(), r.URL))
	must(t, fixtures.Exec(t.Context(), r.URL, extras, "CREATE TABLE here AS SELECT 0 AS cents; CREATE TABLE there AS TABLE here",
		"CALL shunt.add_mapping('public', 'here', 't1'); CALL shunt.add_mapping('public', 'there', 't3')"))
	want := contents(t, r.URL)

	writeServices(t, dir, append(c.Databases(), &cluster.Database{Name: "router", URL: r.URL})...)
	transferDuring(t, r, func() { runDocumented(t, "backup.sh", dir) })

	fresh := pgtest.Start(t, fixtures.Options{Settings: map[string]string{"max_prepared_transactions": "20"}})
	restored := &cluster.Cluster{Home: c.Home, Targets: append([]cluster.Database(nil), c.Targets...)}
	for _, db := range restored.Databases() {
		db.URL = strings.Replace(db.URL, fmt.Sprint(":", old.Port), fmt.Sprint(":", fresh.Port), 1)
	}
	writeServices(t, dir, restored.Databases()...)
	runDocumented(t, "restore.sh", dir)
	again := routertest.Serve(t, restored, server.Config{})
	writeServices(t, dir, append(restored.Databases(), &cluster.Database{Name: "router", URL: again.URL})...)
	runDocumented(t, "refresh.sh", dir)

	conn := again.Connect(t)
	pgtest.Want(t, conn, "SELECT here.cents + there.cents FROM here, there", "0")
	pgtest.Exec(t, conn, "UPDATE here SET cents = 0; UPDATE there SET cents = 0")
	sameContents(t, contents(t, again.URL), want)
	const layout = "TABLE shunt.placements ORDER BY 1, 2, 3, 4"
	pgtest.Want(t, conn, layout, pgtest.Rows(t, r.Connect(t), layout)...)

	pgtest.Exec(t, conn, "ALTER TABLE orders ADD note text; DELETE FROM events")
	pgtest.Exec(t, conn, "CALL shunt.add_mapping('scott', 'dept', 't3')")
	pgtest.Want(t, conn, "INSERT INTO billing.reminders DEFAULT VALUES RETURNING id", "40")
	pgtest.Want(t, r.Connect(t), "SELECT count(*) > 0 FROM events", "t")
}
