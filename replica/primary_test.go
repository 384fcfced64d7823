package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/mapping"
)

// A replica gets only WAL that is flushed, and this server flushes none by itself for many seconds.
func TestASampleIsSoonFlushed(t *testing.T) {
	url := pgtest.Start(t, fixtures.Options{Settings: map[string]string{"wal_writer_delay": "10s", "autovacuum": "off"}}).URL("postgres")
	_, err := cluster.New(t.Context(), url)
	pgtest.Must(t, err)
	conn := pgtest.Connect(t, url)
	pgtest.Exec(t, conn, "CREATE TABLE a (n integer)")
	pgtest.Exec(t, conn, "BEGIN; INSERT INTO a VALUES (1)")

	p := newPrimary(&mapping.Target{Name: "t1", Config: pgtest.Config(t, url)})
	defer func() { p.conn.close() }()
	first, err := p.takeSample(t.Context())
	pgtest.Must(t, err)
	time.Sleep(maxUnflushed)
	_, err = p.takeSample(t.Context())
	pgtest.Must(t, err)
	pgtest.Want(t, conn, "SELECT pg_current_wal_flush_lsn() - '0/0' >= "+fmt.Sprint(first.LSN), "t")
}
