package backup

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/manual"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// documented returns the examples of the page: those for one dump, and those for the whole cluster.
func documented(t *testing.T) (oneDump, wholeCluster manual.Examples) {
	return manual.Read(t, "docs/backup.md").Examples.Cut(t, "The whole cluster")
}

func setServices(term *manual.Terminal, databases []*cluster.Database) {
	for _, db := range databases {
		term.SetService(db.Name, db.URL)
	}
}

func TestTheDocumentedBackupOfACluster(t *testing.T) {
	old := pgtest.Shared(t, 0) // one version of the programs must serve all
	c := routertest.ClusterOn(t, old, old, old, old)
	r := routertest.Serve(t, c, server.Config{})
	pgtest.Must(t, r.LoadShop(t.Context(), r.URL))
	pgtest.Must(t, fixtures.Exec(t.Context(), r.URL, extras, "CREATE TABLE here AS SELECT 0 AS cents; CREATE TABLE there AS TABLE here",
		"CALL shunt.add_mapping('public', 'here', 't1'); CALL shunt.add_mapping('public', 'there', 't3')"))
	want := contents(t, r.URL)

	_, scripts := documented(t)
	backUp, restore, refresh := scripts[0], scripts[1], scripts[2:]
	term := manual.NewTerminal(t)
	t.Setenv("PGSERVICEFILE", term.Path(manual.ServiceFile)) // the restored home names its targets by service
	setServices(term, c.Databases())
	term.SetService("router", r.URL)
	teller := r.Connect(t)
	stopTransfers := pgtest.Repeat(t, func() error {
		return pgtest.Try(t, teller, "UPDATE here SET cents = cents - 1; UPDATE there SET cents = cents + 1")
	})
	defer stopTransfers()
	term.Run(backUp)
	stopTransfers()

	fresh := pgtest.Start(t, fixtures.Options{Settings: map[string]string{"max_prepared_transactions": "20"}})
	restored := &cluster.Cluster{Home: c.Home, Targets: slices.Clone(c.Targets)}
	for _, db := range restored.Databases() {
		db.URL = strings.Replace(db.URL, fmt.Sprint(":", old.Port), fmt.Sprint(":", fresh.Port), 1)
	}
	setServices(term, restored.Databases())
	term.Run(restore)
	again := routertest.Serve(t, restored, server.Config{})
	term.SetService("router", again.URL)
	term.Run(refresh...)

	conn := again.Connect(t)
	pgtest.Want(t, conn, "SELECT here.cents + there.cents FROM here, there", "0")
	pgtest.Exec(t, conn, "UPDATE here SET cents = 0; UPDATE there SET cents = 0")
	pgtest.SameRows(t, contents(t, again.URL), want)
	const layout = "TABLE shunt.placements ORDER BY 1, 2, 3, 4"
	pgtest.Want(t, conn, layout, pgtest.Rows(t, r.Connect(t), layout)...)

	pgtest.Exec(t, conn, "ALTER TABLE orders ADD note text; DELETE FROM events")
	pgtest.Exec(t, conn, "CALL shunt.add_mapping('scott', 'dept', 't3')")
	pgtest.Want(t, conn, "INSERT INTO billing.reminders DEFAULT VALUES RETURNING id", "40")
	pgtest.Want(t, r.Connect(t), "SELECT count(*) > 0 FROM events", "t")
}
