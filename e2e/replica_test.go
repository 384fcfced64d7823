package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/server"
)

var replicaTries = flag.Int("replica.tries", 10000, "how often a session reads its own write while a replica lags")

// replicated is a router with threeTables and copiedAndSpread. Its targets share a server, which has two standbys.
type replicated struct {
	*routertest.Router
	primary, first, second *fixtures.Server
	// secondTap stands before the second standby.
	secondTap *wiretap
}

func addReplica(target, url string, weight int) string {
	return fmt.Sprintf("CALL shunt.add_replica(target => '%s', conninfo => %s, weight => %d);", target, quote.Literal(url), weight)
}

// where gives the server that reads table a.
const where = "SELECT current_setting('cluster_name') FROM a WHERE id = 1"

func TestReplicas(t *testing.T) {
	t.Parallel()
	r := &replicated{primary: pgtest.Start(t, canPrepare)}
	pgtest.Must(t, fixtures.Exec(t.Context(), r.primary.URL("postgres"), "CREATE DATABASE t1", "CREATE DATABASE t2"))
	c, err := cluster.New(t.Context(), pgtest.Database(t, pgtest.Shared(t, 0)), r.primary.URL("t1"), r.primary.URL("t2"))
	pgtest.Must(t, err)
	r.first = pgtest.Standby(t, r.primary, map[string]string{"cluster_name": "first", "max_standby_streaming_delay": "0"})
	r.second = pgtest.Standby(t, r.primary, map[string]string{"cluster_name": "second"})
	r.Router, r.secondTap = routertest.Ready(t, c, server.Config{}), tap(t, r.second.URL("t1")+"&connect_timeout=2")
	pgtest.Exec(t, r.Connect(t), threeTables+";"+copiedAndSpread)
	for _, part := range []struct {
		name string
		run  func(*testing.T, *pgconn.PgConn)
	}{
		{"bad calls", r.badCalls}, {"switches", r.switches}, {"what stays", r.whatStays}, {"own writes", r.ownWrites},
		{"changes", r.changes}, {"whole commits", r.wholeCommits}, {"conflicts", r.conflicts}, {"weights and failures", r.weightsAndFailures},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.run(t, r.Connect(t)) }) {
			break
		}
	}
}

// awaitReplica waits until a query that gives its server's name is served by the first standby. On a busy machine, that may lag.
func awaitReplica(t *testing.T, conn *pgconn.PgConn, sql string) {
	t.Helper()
	pgtest.Eventually(t, "the replica serves "+sql, func() bool {
		return slices.Equal(slices.Compact(pgtest.Rows(t, conn, sql)), []string{"first"})
	})
}

func staysOnPrimary(t *testing.T, conn *pgconn.PgConn, sql string) {
	t.Helper()
	for range 10 {
		pgtest.Want(t, conn, sql, "")
	}
}

// pauseReplay makes the first standby lag until resume is called.
func (r *replicated) pauseReplay(t *testing.T) (resume func()) {
	conn := pgtest.Connect(t, r.first.URL("postgres"))
	pgtest.Exec(t, conn, "SELECT pg_wal_replay_pause()")
	return func() { pgtest.Exec(t, conn, "SELECT pg_wal_replay_resume()") }
}

func (r *replicated) badCalls(t *testing.T, conn *pgconn.PgConn) {
	awaitReplay(t, r.primary, r.first)
	pgtest.Refused(t, conn, addReplica("t9", r.first.URL("t1"), 1), pgerrcode.UndefinedObject, "t9")
	pgtest.Refused(t, conn, addReplica("home", r.first.URL("t1"), 1), pgerrcode.FeatureNotSupported)
	pgtest.Refused(t, conn, addReplica("t1", r.first.URL("t1"), -1), pgerrcode.InvalidParameterValue, "weight")
	pgtest.Refused(t, conn, addReplica("t1", r.primary.URL("t1"), 1), pgerrcode.InvalidParameterValue, "not a standby")
	pgtest.Refused(t, conn, addReplica("t1", r.first.URL("t2"), 1), pgerrcode.InvalidParameterValue, "dbname")
	pgtest.Refused(t, conn, addReplica("t1", r.first.URL("absent"), 1), pgerrcode.SQLClientUnableToEstablishSQLConnection, `replica of target "t1"`)
	pgtest.Refused(t, conn, addReplica("t1", "password=secret port=x", 1), pgerrcode.InvalidParameterValue, "not valid")
	pgtest.Refused(t, conn, "CALL shunt.remove_replica('t1')", pgerrcode.UndefinedObject)
	pgtest.Refused(t, pgtest.Connect(t, r.Home.URL), addReplica("t1", r.first.URL("t1"), 1), pgerrcode.ObjectNotInPrerequisiteState, "router")
	pgtest.Refused(t, conn, "CALL shunt.add_target('t3', "+quote.Literal(pgtest.Database(t, pgtest.Shared(t, 1)))+");"+addReplica("t3", r.first.URL("t1"), 1),
		pgerrcode.InvalidParameterValue, "another server")
	pgtest.Want(t, conn, "TABLE shunt.replicas")
}

func (r *replicated) switches(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, addReplica("t1", r.first.URL("t1")+"&password=secret", 1)+addReplica("t2", r.first.URL("t2"), 1))
	pgtest.Want(t, conn, "SELECT * FROM shunt.replicas WHERE target = 't1'", fmt.Sprintf("t1|host=127.0.0.1 port=%d dbname=t1 user=postgres|1", r.first.Port))
	staysOnPrimary(t, conn, where)
	pgtest.Exec(t, conn, "CALL shunt.enable_read_only_offload(application_name => 'reports')")
	awaitReplica(t, pgtest.Connect(t, r.URL+"&application_name=reports"), where)
	staysOnPrimary(t, conn, where)
	pgtest.Exec(t, conn, "SET application_name = reports")
	awaitReplica(t, conn, where)
	pgtest.Exec(t, conn, "CALL shunt.disable_read_only_offload()")
	staysOnPrimary(t, conn, where)
	pgtest.Exec(t, conn, "CALL shunt.enable_read_only_offload(); CALL shunt.disable_read_only_offload('reports')")
	awaitReplica(t, routertest.Serve(t, r.Cluster, server.Config{}).Connect(t), where)
	staysOnPrimary(t, conn, where)
}

func (r *replicated) whatStays(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, `
		CREATE FUNCTION calm() RETURNS text STABLE LANGUAGE sql AS $$ SELECT current_setting('cluster_name') FROM a WHERE id = 1 $$;
		CREATE FUNCTION wild() RETURNS text VOLATILE LANGUAGE sql AS $$ SELECT current_setting('cluster_name') FROM a WHERE id = 1 $$;
		CREATE FUNCTION put(v integer) RETURNS void LANGUAGE sql AS $$ SET LOCAL synchronous_commit = off; UPDATE a SET n = v $$;
		CREATE UNLOGGED TABLE u AS SELECT 1 AS id`)
	for _, name := range []string{"calm", "wild", "put", "u"} {
		pgtest.Exec(t, conn, "CALL shunt.add_mapping('public', '"+name+"', 't1')")
	}
	const name = "SELECT current_setting('cluster_name') "
	for _, sql := range []string{
		"SELECT calm()", name + "FROM d", name + "FROM d ORDER BY id LIMIT 5", "SELECT min(current_setting('cluster_name') || left(id::text, 0)) FROM d",
		"BEGIN READ ONLY; SET LOCAL search_path = public; SAVEPOINT s;" + where + ";" + name + "FROM d; COMMIT",
	} {
		awaitReplica(t, conn, sql)
	}
	for _, sql := range []string{
		where + " FOR SHARE", where + " AND nextval('a_id_seq') > 0", where + " AND random() < 2", "SELECT wild()", name + "FROM a_id_seq", name + "FROM u",
		"BEGIN;" + where + "; COMMIT", "BEGIN READ ONLY;" + where + " AND now() IS NOT NULL; COMMIT",
		"BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ;" + where + "; COMMIT", "BEGIN READ ONLY ISOLATION LEVEL SERIALIZABLE;" + where + "; COMMIT",
	} {
		staysOnPrimary(t, conn, sql)
	}
	pgtest.Fails(t, conn, "BEGIN READ ONLY;"+where+"; UPDATE a SET n = 1", pgerrcode.ReadOnlySQLTransaction)
	pgtest.Fails(t, conn, where, pgerrcode.InFailedSQLTransaction)
	pgtest.Fails(t, conn, "ROLLBACK; BEGIN READ ONLY; SELECT 1 / n FROM a", pgerrcode.DivisionByZero)
	pgtest.Want(t, conn, "ROLLBACK; BEGIN READ ONLY; SET LOCAL work_mem = '7MB'; SELECT current_setting('work_mem') FROM a WHERE id = 1; COMMIT", "7MB")
	pgtest.Want(t, conn, "SELECT current_setting('work_mem') FROM a WHERE id = 1", "4MB")
}

// The replica's replay stops and goes on, over and over, while a session writes in several ways and reads at once.
func (r *replicated) ownWrites(t *testing.T, conn *pgconn.PgConn) {
	var offloaded, lagging int
	var resume func()
	for n := 1; n <= *replicaTries && !t.Failed(); n++ {
		if n%500 == 1 {
			awaitReplica(t, conn, where)
		}
		write, table := "UPDATE a SET n = %d", "a"
		switch n % 500 {
		case 150:
			resume = r.pauseReplay(t)
		case 0:
			resume()
			resume = nil
		}
		switch {
		case n%50 == 0:
			write, table = "UPDATE c SET n = %d", "c"
		case n%50 == 25:
			write = "UPDATE b SET n = %d; UPDATE a SET n = %[1]d"
		case n%500 == 140:
			write = "SELECT put(%d)"
		}
		pgtest.Exec(t, conn, fmt.Sprintf(write, n))
		got, server, _ := strings.Cut(pgtest.Rows(t, conn, "SELECT n, current_setting('cluster_name') FROM "+table+" WHERE id = 1")[0], "|")
		if got != strconv.Itoa(n) {
			t.Errorf("after %s, %q gave %s", fmt.Sprintf(write, n), server, got)
		}
		if server != "" {
			offloaded++
		}
		if resume != nil {
			lagging++
		}
	}
	if t.Logf("of %d reads, %d came while replay was paused, and the replica served %d", *replicaTries, lagging, offloaded); offloaded == 0 {
		t.Error("the replica served nothing")
	}
}

func (r *replicated) changes(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, "CREATE TABLE later AS SELECT 5 AS n")
	other := routertest.Serve(t, r.Cluster, server.Config{}).Connect(t)
	for change, want := range map[string][2]string{
		"ALTER TABLE b ADD extra integer DEFAULT 7":                                                 {"SELECT extra FROM b", "7"},
		"CALL shunt.add_mapping('public', 'later', 't1')":                                           {"SELECT n FROM later", "5"},
		"CALL shunt.disable_read_only_offload('other'); CALL shunt.move_table('b', target => 't1')": {"SELECT count(*) FROM b, shunt.read_only_offload WHERE application_name = 'other'", "1"},
		"CALL shunt.rebalance('d', targets => '{t2}')":                                              {"SELECT count(*) FROM d", "100"},
		"SELECT put(-1)": {"SELECT n FROM a", "-1"},
	} {
		awaitReplica(t, other, "SELECT current_setting('cluster_name') FROM d")
		resume := r.pauseReplay(t)
		pgtest.Exec(t, conn, change)
		pgtest.Want(t, other, want[0], want[1])
		resume()
	}
	pgtest.Exec(t, conn, "CALL shunt.move_table('b', target => 't2'); CALL shunt.rebalance('d', targets => '{t1,t2}')")
}

// Transfers go on while t1 is read on its replica and t2 on its replica or its primary.
func (r *replicated) wholeCommits(t *testing.T, conn *pgconn.PgConn) {
	pgtest.Exec(t, conn, "UPDATE a SET n = 0; UPDATE b SET n = 0")
	for _, change := range []string{"SELECT", "CALL shunt.remove_replica('t2')"} {
		pgtest.Exec(t, conn, change)
		writer := r.Connect(t)
		stopWriting := pgtest.Repeat(t, func() error {
			time.Sleep(time.Millisecond) // lets the replica catch up now and then
			return pgtest.Try(t, writer, "UPDATE a SET n = n + 1; UPDATE b SET n = n - 1")
		})
		defer stopWriting()
		offloaded := 0
		pgtest.Eventually(t, "the replica serves queries that span targets", func() bool {
			for _, sql := range []string{"SELECT n FROM a UNION ALL SELECT n FROM b", "SELECT a.n + b.n FROM a, b", "SELECT sum(n) FROM (TABLE a UNION ALL SELECT id, n FROM b) u"} {
				if total, err := addUp(t, conn, sql); total != 0 || err != nil {
					t.Errorf("%s\ngave a total of %d, and %v", sql, total, err)
				}
			}
			if total, err := addUp(t, conn, "BEGIN READ ONLY; SELECT n FROM a; SELECT n FROM b; COMMIT"); total > 0 || err != nil {
				t.Errorf("a transaction saw a commit on t1 and then missed it on t2: %d, %v", total, err)
			}
			if strings.Contains(strings.Join(pgtest.Rows(t, conn, "SELECT current_setting('cluster_name') FROM d"), ""), "first") {
				offloaded++
			}
			return offloaded == 30 || t.Failed()
		})
		stopWriting()
	}
}

func (r *replicated) conflicts(t *testing.T, conn *pgconn.PgConn) {
	const slowThere = `SELECT count(*) FROM a, generate_series(1, CASE current_setting('cluster_name') WHEN 'first' THEN 100000 ELSE 1 END) x,
		generate_series(1, 100000) y`
	standby, primary := pgtest.Connect(t, r.first.URL("t1")), pgtest.Connect(t, r.primary.URL("t1"))
	pgtest.Exec(t, conn, "SET max_parallel_workers_per_gather = 0; SET jit = off")
	pgtest.Eventually(t, "a query meets a conflict with recovery", func() bool {
		awaitReplica(t, conn, where)
		answer, conflicted := pgtest.Background(t, conn, slowThere), false
		for len(answer) == 0 {
			if !conflicted && pgtest.Rows(t, standby, "SELECT 1 FROM pg_locks WHERE relation = 'a'::regclass AND granted") != nil {
				pgtest.Exec(t, primary, "BEGIN; LOCK a; CREATE TEMPORARY TABLE flushed () ON COMMIT DROP; COMMIT")
				conflicted = true
			}
			time.Sleep(10 * time.Millisecond)
		}
		pgtest.Must(t, <-answer)
		return conflicted
	})
}

func (r *replicated) weightsAndFailures(t *testing.T, conn *pgconn.PgConn) {
	shares := func(reads int) map[string]int {
		served := map[string]int{}
		for range reads {
			served[pgtest.Rows(t, conn, where)[0]]++
		}
		return served
	}
	pgtest.Exec(t, conn, addReplica("t1", r.secondTap.url, 3))
	pgtest.Eventually(t, "the reads follow the weights", func() bool {
		served := shares(100)
		return served["first"] >= 23 && served["second"] >= 73
	})
	r.secondTap.freeze(t)
	if served := shares(100); served["second"] > 0 {
		t.Errorf("a replica that hangs has served: %v", served)
	}
	pgtest.Must(t, r.first.Stop())
	staysOnPrimary(t, conn, where)
	pgtest.Must(t, r.first.Resume(t.Context()))
	awaitReplica(t, conn, where)
	pgtest.Must(t, r.first.Promote(t.Context()))
	pgtest.Exec(t, conn, "UPDATE a SET n = 0")
	staysOnPrimary(t, conn, where)
}
