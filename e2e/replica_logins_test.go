package e2e

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// Home and t1 share a server that wants TLS and a password, and the router's login is no superuser.
func TestAReplicaWithPasswordsAndTLS(t *testing.T) {
	t.Parallel()
	certificate, err := fixtures.NewCertificate("pgshunt")
	pgtest.Must(t, err)
	primary := pgtest.Start(t, fixtures.Options{
		Installation: fixtures.ForTargets,
		HBA:          "host all,replication postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
		Settings:     map[string]string{"ssl": "on", "autovacuum": "off"},
		Files:        map[string]string{"server.crt": certificate.Cert, "server.key": certificate.Key},
	})
	pgtest.Must(t, fixtures.Exec(t.Context(), primary.URL("postgres"), "CREATE ROLE admin LOGIN PASSWORD 'one'; CREATE ROLE app LOGIN PASSWORD 'two'",
		"CREATE DATABASE home OWNER admin", "CREATE DATABASE t1 OWNER admin"))
	asAdmin := func(s *fixtures.Server, database string) string {
		return fmt.Sprintf("postgres://admin:one@127.0.0.1:%d/%s?sslmode=require", s.Port, database)
	}
	standby := pgtest.Standby(t, primary, map[string]string{"cluster_name": "first"})
	c, err := cluster.New(t.Context(), asAdmin(primary, "home"), asAdmin(primary, "t1"))
	pgtest.Must(t, err)
	r := routertest.Ready(t, c, server.Config{TLS: certificate.TLS})
	admin := r.Connect(t)
	pgtest.Exec(t, admin, `CREATE TABLE a AS SELECT 1 AS id; GRANT SELECT ON a TO app; CALL shunt.add_mapping('public', 'a', 't1');`+
		addReplica("t1", asAdmin(standby, "t1"), 1)+"CALL shunt.enable_read_only_offload()")
	address, err := url.Parse(r.URL)
	pgtest.Must(t, err)
	address.User = url.UserPassword("app", "two")
	app := pgtest.Connect(t, address.String())
	awaitReplica(t, app, where)
	name := fmt.Sprintf(`{database="t1 at 127.0.0.1:%d"}`, standby.Port)
	if hasMetric(r, "replica_reads_total"+name+" 0") {
		t.Error("no read was counted")
	}

	t.Run("the extended protocol", func(t *testing.T) {
		_, err := app.Prepare(t.Context(), "where", where+" AND id = $1", nil)
		pgtest.Must(t, err)
		pgtest.Eventually(t, "the replica serves a prepared statement", func() bool { return preparedServer(t, app) == "first" })
	})

	t.Run("paused replay", func(t *testing.T) {
		direct := pgtest.Connect(t, standby.URL("postgres"))
		pgtest.Exec(t, direct, "SELECT pg_wal_replay_pause()")
		pgtest.Await(t, direct, "SELECT pg_get_wal_replay_pause_state()", "paused")
		pgtest.Exec(t, admin, "UPDATE a SET id = 1")
		if served := preparedServer(t, app); served != "" {
			t.Errorf("%s has served", served)
		}
		pgtest.Eventually(t, "the metrics show the lag", func() bool { return !hasMetric(r, "replica_lag_bytes"+name+" 0") })
		if wantMetrics(t, r, "database_up"+name+" 0"); hasMetric(r, `replica_fallbacks_total{database="t1"} 0`) {
			t.Error("no fallback was counted")
		}
		pgtest.Exec(t, direct, "SELECT pg_wal_replay_resume()")
		pgtest.Eventually(t, "the lag ends", func() bool { return hasMetric(r, "replica_lag_bytes"+name+" 0") })
	})
}

func preparedServer(t *testing.T, conn *pgconn.PgConn) string {
	t.Helper()
	result := conn.ExecPrepared(t.Context(), "where", [][]byte{[]byte("1")}, nil, nil).Read()
	pgtest.Must(t, result.Err)
	return string(result.Rows[0][0])
}
