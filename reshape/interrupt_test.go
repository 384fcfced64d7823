package reshape_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/reshape/sweep"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A cutter relays a change's connections, and cuts them all once they have sent a given number of writes.
// It then refuses new ones until it is armed again, as if the router had been killed.
type cutter struct {
	mu    sync.Mutex
	left  int
	match []byte // if set, only writes that hold it count
	conns []net.Conn
}

const never = 1 << 30

// changeMark is in the start-up message of the connections that can be cut. The watcher's lack it.
const changeMark = "change"

func (c *cutter) arm(writes int, match string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left, c.match = writes, []byte(match)
}

func (c *cutter) passes(write []byte, conns ...net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conns = append(c.conns, conns...); bytes.Contains(write, c.match) {
		c.left--
	}
	if c.left < 0 {
		for _, conn := range c.conns {
			conn.Close()
		}
		c.conns = nil
	}
	return c.left >= 0
}

func (c *cutter) relay(client, server net.Conn) {
	go func() {
		_, _ = io.Copy(client, server) // it ends with either connection
		client.Close()
	}()
	buffer := make([]byte, 1<<16)
	n, err := client.Read(buffer)
	cut := bytes.Contains(buffer[:n], []byte(changeMark))
	for register := []net.Conn{client, server}; err == nil; register = nil {
		if cut && !c.passes(buffer[:n], register...) {
			return
		}
		if _, err = server.Write(buffer[:n]); err == nil {
			n, err = client.Read(buffer)
		}
	}
}

// cutRig returns a rig whose targets are behind a cutter, and a function that tries calls through it.
func cutRig(t *testing.T) (*rig, *cutter, func(calls string) error) {
	r, c := newRig(t, 0), &cutter{left: never}
	for range 2 {
		target := pgtest.Database(t, pgtest.Shared(t, 1))
		r.apply(r.addTarget(target, pgtest.Proxy(t, target, c.relay)))
	}
	home := pgtest.Proxy(t, r.homeURL, c.relay) + "&application_name=" + changeMark
	return r, c, func(calls string) error {
		conn, err := pgconn.Connect(t.Context(), home)
		if err != nil {
			return err
		}
		defer conn.Close(t.Context())
		return r.try(t.Context(), conn, calls)
	}
}

var stride = flag.Int("kill.stride", 9, "how many writes further each attempt of TestKilledAtEveryStep gets")

// tidied waits for what a router does after a change whose own has died.
func (r *rig) tidied() {
	r.Helper()
	ctx, stop := context.WithCancel(r.Context())
	var tidying sync.WaitGroup
	defer tidying.Wait()
	defer stop()
	_, err := r.watcher.Refresh(ctx)
	pgtest.Must(r, err)
	tidying.Go(func() { sweep.Abandoned(ctx, r.watcher, zerolog.Nop()) })
	pgtest.Await(r, r.home, "TABLE shunt.move")
}

// TestKilledAtEveryStep lets each attempt get further than the last.
func TestKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	r, c, try := cutRig(t)
	pgtest.Exec(t, r.home, `CREATE TABLE moved (id int PRIMARY KEY); INSERT INTO moved SELECT generate_series(1, 50);
		CREATE TABLE copied (id serial); INSERT INTO copied DEFAULT VALUES`)
	r.apply(mapTo("copied", "t1"))

	rows := 1
	for writes := 1; ; writes += *stride {
		c.arm(writes, "")
		err := try("CALL shunt.distribute_table('moved', key => 'id', targets => '{t1,t2}');" + mapTo("copied", "t2"))
		c.arm(never, "")
		r.tidied()
		s, settleErr := r.watcher.Settle(t.Context())
		pgtest.Must(t, settleErr)
		if s.Relations[public("moved")] != nil {
			t.Logf("took effect after %d writes: %v", writes, err)
			break
		}
		if err == nil {
			t.Fatal("a change that reported success is not in force")
		}
		pgtest.Want(t, r.home, "SELECT count(*) FROM moved", "50")
		r.places("copied", "t1 current")
		rows++
		pgtest.Want(t, r.on[1], fmt.Sprintf("BEGIN; SET LOCAL shunt.layout_version = %d; INSERT INTO copied DEFAULT VALUES RETURNING id; END", s.Version), fmt.Sprint(rows))
	}
	if got := r.gathered("TABLE moved"); len(got) != 50 {
		t.Errorf("%d rows have moved", len(got))
	}
	pgtest.Want(t, r.on[2], "SELECT count(*) FROM copied", fmt.Sprint(rows))
	pgtest.Want(t, r.home, "SELECT nextval('copied_id_seq')", fmt.Sprint(rows+1))
	pgtest.Fails(t, r.on[1], "SELECT nextval('copied_id_seq')", "2200H")
}

func TestStagedRowsAreToldFromTheUsers(t *testing.T) {
	t.Parallel()
	r, c, try := cutRig(t)
	pgtest.Exec(t, r.home, "CREATE TABLE t AS SELECT 1 AS id")
	stage := func() {
		t.Helper()
		c.arm(0, "finish_change")
		if try(mapTo("t", "t1")) == nil {
			t.Fatal("the change was not cut")
		}
		c.arm(never, "")
	}
	stage()
	pgtest.Exec(t, r.home, "ALTER TABLE t ADD v text DEFAULT 'new'")
	stage()
	pgtest.Exec(t, r.on[1], "VACUUM FULL t")
	pgtest.Want(t, r.on[1], "TABLE t", "1|new")

	pgtest.Exec(t, r.on[1], "INSERT INTO t VALUES (2)")
	r.refuse(mapTo("t", "t1"), "55000", "mixed with rows written since")
	pgtest.Exec(t, r.on[1], "DELETE FROM t WHERE id = 1")
	r.refuse(mapTo("t", "t1"), "55000", "1 row at home and 1 row on")
	pgtest.Exec(t, r.home, "TRUNCATE t")
	r.apply(mapTo("t", "t1"))
	pgtest.Want(t, r.on[1], "TABLE t", "2|new")
}

func TestFailureAfterStagingIsUndone(t *testing.T) {
	t.Parallel()
	r, c, try := cutRig(t)
	pgtest.Exec(t, r.home, `CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id serial, p int REFERENCES p); INSERT INTO p VALUES (1); INSERT INTO c (p) VALUES (1);
		CREATE TABLE keyed AS SELECT generate_series(1, 40) id; CREATE TABLE dealt AS TABLE keyed`)
	r.apply(mapTo("p", "t1", "t2") + mapTo("c", "t1") + `CALL shunt.distribute_table('keyed', key => 'id', targets => '{t1,t2}');
		CALL shunt.distribute_table('dealt', method => 'round_robin', targets => '{t1,t2}')`)
	const shares = "TABLE keyed; TABLE dealt"
	before := pgtest.Rows(t, r.on[2], shares)
	c.arm(0, "finish_change")
	if try("CALL shunt.move_table('c', 't2'); CALL shunt.rebalance('keyed', '{t2}'); CALL shunt.rebalance('dealt', '{t2}')") == nil {
		t.Fatal("the change was not cut")
	}
	pgtest.Want(t, r.on[2], "SELECT count(*) FROM keyed; SELECT count(*) FROM dealt; TABLE c", "40", "40", "1|1")
	c.arm(never, "")
	r.tidied()
	pgtest.Want(t, r.on[2], shares+"; DELETE FROM p; TABLE c", before...)
	pgtest.Want(t, r.on[1], "SELECT nextval('c_id_seq'); TABLE c", "2", "1|1")
}

// awaitMove returns once a change that carries rows is under way.
func (r *rig) awaitMove() {
	r.Helper()
	conn := pgtest.Connect(r, r.homeURL)
	pgtest.Await(r, conn, "SELECT count(*) > 0 FROM shunt.moves", "t")
}

func TestCancelAndLockTimeout(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	pgtest.Exec(t, r.home, "CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE u AS SELECT 1 AS id")
	r.apply(mapTo("t", "t1"))
	for calls, blocker := range map[string]*pgconn.PgConn{
		mapTo("t", "t2"): r.on[1],
		mapTo("u", "t2"): pgtest.Connect(t, r.homeURL),
	} {
		pgtest.Exec(t, blocker, "BEGIN; DO $$ BEGIN IF to_regclass('u') IS NULL THEN DELETE FROM t; ELSE DELETE FROM u; END IF; END $$")
		r.refuse("SET LOCAL lock_timeout = '50ms';"+calls, "55P03", "timed out")

		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- r.try(ctx, r.home, calls) }()
		r.awaitMove()
		cancel()
		if err := <-result; err == nil || sqlerr.From(err).Code != "57014" || r.home.IsClosed() {
			t.Fatalf("got %v; closed: %t", err, r.home.IsClosed())
		}
		pgtest.Exec(t, blocker, "ROLLBACK")
		r.apply(calls)
	}
	pgtest.Want(t, r.on[2], "TABLE t; TABLE u", "1", "1")
}

func TestChangeWaitsForWriters(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	r.apply("CREATE TABLE t (id int);" + mapTo("t", "t1"))
	writer := r.asRouter(1)
	pgtest.Exec(t, writer, "BEGIN; INSERT INTO t VALUES (1)")
	changed := make(chan error)
	go func() { changed <- r.try(t.Context(), r.home, mapTo("t", "t2")) }()
	r.awaitMove()
	pgtest.Exec(t, writer, "COMMIT")
	pgtest.Must(t, <-changed)
	pgtest.Want(t, r.on[2], "TABLE t", "1")
}

func TestConcurrentChangesTakeTurns(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	pgtest.Exec(t, r.home, "CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES")
	var group errgroup.Group
	for _, target := range []string{"t1", "t2", "t3"} {
		own, conn := *r, pgtest.Connect(t, r.homeURL)
		group.Go(func() error { return own.try(t.Context(), conn, mapTo("t", target)) })
	}
	pgtest.Must(t, group.Wait())
	if got := r.gathered("TABLE t"); !slices.Equal(got, []string{"1", "1", "1"}) {
		t.Errorf("the copies have %q", got)
	}
	pgtest.Want(t, r.home, "SELECT nextval('t_id_seq')", "2")
}

func TestFailedLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2)
	pgtest.Exec(t, r.home, `CREATE FUNCTION fits(int) RETURNS bool LANGUAGE sql AS 'SELECT true'; CREATE DOMAIN d AS int CHECK (fits(VALUE));
		CREATE TABLE t AS SELECT n::d AS id, repeat('x', 100) AS pad FROM generate_series(1, 50000) n;
		CREATE OR REPLACE FUNCTION fits(int) RETURNS bool LANGUAGE sql AS 'SELECT $1 <> 10'`)
	const distribute = "CALL shunt.distribute_table('t', key => 'id', targets => '{t1,t2}')"
	if err := r.try(t.Context(), r.home, distribute); err == nil || sqlerr.From(err).Code != "23514" {
		t.Fatalf("got %v", err)
	}
	pgtest.Exec(t, r.home, "DELETE FROM t WHERE id = 10")
	r.apply(distribute)
	if got := r.gathered("SELECT id FROM t"); len(got) != 49999 {
		t.Errorf("got %d rows", len(got))
	}
}

func TestDeadTarget(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	server := pgtest.Start(t, fixtures.Options{})
	r.apply(r.addTarget(server.URL("postgres"), server.URL("postgres")) + "CREATE TABLE t AS SELECT 1 AS id;" + mapTo("t", "t1", "t2"))
	pgtest.Must(t, server.Stop())
	r.refuse("CREATE TABLE u ();"+mapTo("u", "t2"), "08001", `target "t2" is unreachable`, "connection refused")

	r.apply("CALL shunt.remove_mapping('public', 't', 't2'); CALL shunt.remove_target('t2')")
	r.warned("without that target being told")
	pgtest.Exec(t, r.on[1], "UPDATE t SET id = 2")
	pgtest.Must(t, server.Resume(t.Context()))
	r.apply(fmt.Sprintf("CALL shunt.add_target('back', '%s');", server.URL("postgres")) + mapTo("t", "back"))
	pgtest.Want(t, pgtest.Connect(t, server.URL("postgres")), "TABLE t", "2")
}
