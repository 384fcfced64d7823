package e2e

import (
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/compare"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

const readings = `
	CREATE TABLE readings (id serial, sensor integer, day integer CHECK (day > 0), PRIMARY KEY (sensor, day)) PARTITION BY RANGE (day);
	CREATE TABLE early PARTITION OF readings FOR VALUES FROM (1) TO (10);
	CREATE TABLE late PARTITION OF readings FOR VALUES FROM (10) TO (20) PARTITION BY HASH (sensor);
	CREATE TABLE late_all PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	CREATE INDEX ON readings (id); ALTER INDEX early_id_idx RENAME TO first_ids;
	INSERT INTO readings (sensor, day) SELECT n % 5, n FROM generate_series(1, 19) n;`

func TestAPartitionedTableIsPlacedWhole(t *testing.T) {
	t.Parallel()
	for name, layout := range map[string]string{
		"copied":      "CALL shunt.add_mapping('public', 'early', 't1'); COMMIT; CALL shunt.add_mapping('public', 'readings', 't2')",
		"distributed": "CALL shunt.distribute_table('readings', key => 'sensor', targets => '{t1,t2}')",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := routertest.New(t, 2)
			pgtest.Exec(t, r.Connect(t), readings+layout)
			requireSameDDL(t, r, readings, "partitions", compare.Simple)
		})
	}
}

func TestInheritanceStaysOnOneTarget(t *testing.T) {
	t.Parallel()
	r := routertest.New(t, 2)
	conn := r.Connect(t)
	pgtest.Exec(t, conn, `CREATE TABLE cities (name text CHECK (name <> ''), size integer); CREATE TABLE capitals (state text) INHERITS (cities);
		INSERT INTO cities VALUES ('a', 1); INSERT INTO capitals VALUES ('b', 2, 'x'); CALL shunt.add_mapping('public', 'cities', 't1')`)
	pgtest.Exec(t, conn, `ALTER TABLE cities ADD n integer DEFAULT 7, DROP size, DROP CONSTRAINT cities_name_check; ALTER TABLE cities RENAME name TO city;
		ALTER TABLE ONLY cities ALTER n SET DEFAULT 8; CREATE TABLE ports () INHERITS (cities); INSERT INTO ports VALUES ('c');
		INSERT INTO capitals VALUES ('')`)
	pgtest.Want(t, conn, "SELECT * FROM cities ORDER BY 1", "|7", "a|7", "b|7", "c|8")
	pgtest.Want(t, conn, "TRUNCATE ONLY cities; SELECT count(*) FROM cities", "3")
	pgtest.Refused(t, conn, "CALL shunt.add_mapping('public', 'cities', 't2')", pgerrcode.FeatureNotSupported, "one target")
	pgtest.Refused(t, conn, "CREATE TEMP TABLE camps () INHERITS (cities)", pgerrcode.FeatureNotSupported, "would be split")
	pgtest.Refused(t, conn, "CREATE TABLE places (); ALTER TABLE cities INHERIT places", pgerrcode.FeatureNotSupported, "would be split")
	requireAgreement(t, r)
}
