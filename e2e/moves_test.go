package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// The office has what a copy could get wrong: a trigger, cascades, a second unique key, values stored apart, and a table with no key.
const officeSchema = `
	CREATE EXTENSION citext;
	CREATE TABLE kinds (name citext PRIMARY KEY);
	CREATE TABLE owners (id integer PRIMARY KEY, kind citext REFERENCES kinds, touched integer NOT NULL DEFAULT 0, bio text);
	ALTER TABLE owners ALTER bio SET STORAGE EXTERNAL;
	CREATE TABLE files (owner integer REFERENCES owners ON DELETE CASCADE, id integer, rank integer, at timestamptz[],
		double integer GENERATED ALWAYS AS (rank * 2) STORED, PRIMARY KEY (owner, id), UNIQUE (owner, rank));
	CREATE TABLE visits (owner integer, note text);
	ALTER TABLE visits REPLICA IDENTITY FULL;
	CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.touched := NEW.touched + 1; RETURN NEW; END';
	CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON owners FOR EACH ROW EXECUTE FUNCTION touch();
	INSERT INTO kinds VALUES ('A'), ('B');
	INSERT INTO owners SELECT n, 'a', 0, repeat(md5(n::text), CASE n % 10 WHEN 0 THEN 200 ELSE 1 END) FROM generate_series(0, 299) n;
	INSERT INTO files SELECT n / 2, n % 2, n % 2, '{2026-01-02 03:04+05}' FROM generate_series(0, 599) n;
	INSERT INTO visits SELECT n % 40, E'tab\t' || n % 3 FROM generate_series(0, 599) n`

// officeWork returns a transaction on one owner's rows.
func officeWork(r *rand.Rand) string {
	return strings.ReplaceAll([]string{
		"UPDATE owners SET kind = 'B' WHERE id = ?",
		"UPDATE files SET rank = rank + 10 WHERE owner = ?; UPDATE files SET rank = 11 - rank WHERE owner = ?",
		"UPDATE files SET id = id + 2 WHERE owner = ?",
		"DELETE FROM owners WHERE id = ?; INSERT INTO owners VALUES (?, 'b', 0, repeat('é', 3000)); INSERT INTO files VALUES (?, 0, 1)",
		"INSERT INTO visits VALUES (?, NULL), (?, NULL), (?, '')",
		"DELETE FROM visits WHERE owner = ? AND note IS NULL",
		"UPDATE visits SET note = left(note || 'x', 9) WHERE owner = ?",
		"UPDATE owners SET bio = bio WHERE id BETWEEN ? AND ? + 5",
	}[r.IntN(8)], "?", fmt.Sprint(r.IntN(40)))
}

const officeRows = "SELECT id, kind, touched, md5(bio) FROM owners; TABLE files; TABLE visits; TABLE kinds"

// TestMovesUnderWrites takes tables through every kind of move while a client writes them, and one PostgreSQL alike. No write may fail.
func TestMovesUnderWrites(t *testing.T) {
	t.Parallel()
	r := routertest.Ready(t, routertest.LogicalCluster(t, 3), server.Config{})
	reference := pgtest.Connect(t, routertest.Reference(t, officeSchema))
	m, writer := newMover(t, r.URL), routertest.Serve(t, r.Cluster, server.Config{}).Connect(t)
	m.call(t, officeSchema)
	pgtest.Exec(t, pgtest.Connect(t, r.Targets[1].URL), "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Asia/Tokyo''', current_database()); END $$")
	dice := rand.New(rand.NewPCG(1, 2))
	moveUnderWrites := func(calls string) {
		defer pgtest.Repeat(t, func() error {
			time.Sleep(time.Millisecond) // leaves the move some of the machine
			sql := officeWork(dice)
			if err := errors.Join(pgtest.Try(t, writer, sql), pgtest.Try(t, reference, sql)); err != nil {
				return fmt.Errorf("%s: %w", sql, err)
			}
			return nil
		})()
		t.Log(m.call(t, calls))
	}

	const colocate = `CALL shunt.distribute_table('files', key => 'owner', colocate_with => 'owners');
		CALL shunt.distribute_table('visits', key => 'owner', colocate_with => 'owners');`
	gather := func(target string) string {
		return fmt.Sprintf("CALL shunt.move_table('kinds', '%[1]s'); CALL shunt.move_table('owners', '%[1]s'); CALL shunt.move_table('files', '%[1]s');", target)
	}
	copies := mapKinds("t1") + mapKinds("t2") + mapKinds("t3")
	for _, calls := range []string{
		alwaysOnline + mapKinds("t1") + mapKinds("t2") + "CALL shunt.distribute_table('owners', key => 'id', targets => '{t1,t2}', partitions => 6);" + colocate,
		mapKinds("t3") + "CALL shunt.rebalance('files')",
		"CALL shunt.split_partition('owners', 0, target => 't2'); CALL shunt.move_partition('owners', 1, 't1')",
		"CALL shunt.rebalance('owners', '{t2,t3}', hold_writers => true)",
		gather("t2"),
		copies + "CALL shunt.distribute_table('owners', method => 'range', key => 'id', bounds => '{10,30}', targets => '{t1,t2,t3}');" + colocate,
		"SET LOCAL shunt.short_hold_limit = '1GB'; CALL shunt.split_partition('owners', 1, at => '20', target => 't1')",
		"CALL shunt.move_table('owners', 'home'); CALL shunt.distribute_table('owners', method => 'hashtext', key => 'id', targets => '{t1,t2}');" + colocate,
		gather("home"),
		"CALL shunt.distribute_table('visits', method => 'round_robin', targets => '{t1,t2,t3}')",
		"CALL shunt.rebalance('visits', '{t1,t3}')",
		"CALL shunt.move_table('visits', 'home')",
	} {
		moveUnderWrites(calls)
		pgtest.SameRows(t, pgtest.Rows(t, writer, officeRows), pgtest.Rows(t, reference, officeRows))
		if requireTidy(t, r.Cluster); t.Failed() {
			t.Fatalf("after %s", calls)
		}
	}
	for _, target := range r.Targets {
		pgtest.Want(t, pgtest.Connect(t, target.URL), officeRows)
	}
	pgtest.Want(t, pgtest.Connect(t, r.Home.URL), "TABLE shunt.placements; TABLE shunt.mappings; SELECT count(*) FROM owners", "300")
}

func mapKinds(target string) string {
	return "CALL shunt.add_mapping('public', 'kinds', '" + target + "');"
}
