package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

func TestWhatCannotFollowPinsHome(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	a, b := r.Connect(t), r.Connect(t)
	pgtest.Exec(t, a, "CREATE TEMP TABLE mine AS SELECT id FROM d WHERE id < 4; SELECT pg_advisory_lock(1)")
	pgtest.Fails(t, b, "SELECT count(*) FROM mine JOIN d USING (id)", pgerrcode.UndefinedTable)
	pgtest.Want(t, b, "SELECT pg_try_advisory_lock(1)", "f")
	pgtest.Want(t, a, "SELECT count(*) FROM mine JOIN d USING (id)", "3")
	pgtest.Must(t, a.Close(t.Context()))
	pgtest.Await(t, b, "SELECT pg_try_advisory_lock(1)", "t") // the lock ends with its client

	listener, err := pgx.Connect(t.Context(), r.URL)
	pgtest.Must(t, err)
	defer listener.Close(t.Context())
	pgtest.Exec(t, listener.PgConn(), "LISTEN news")
	pgtest.Exec(t, b, "NOTIFY news, 'hello'")
	ctx, cancel := context.WithTimeout(t.Context(), pgtest.Patience)
	defer cancel()
	if note, err := listener.WaitForNotification(ctx); err != nil || note.Payload != "hello" {
		t.Errorf("got %v, %v", note, err)
	}
}

func TestNotificationsNameTheirSender(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{PoolSize: 1})
	config := pgtest.Config(t, r.URL)
	var senders []uint32
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { senders = append(senders, n.PID) }
	listener := pgtest.ConnectConfig(t, config)
	ctx, cancel := context.WithTimeout(t.Context(), pgtest.Patience)
	defer cancel()

	pgtest.Exec(t, listener, "LISTEN news; NOTIFY news")
	want := []uint32{listener.PID()}
	for _, sql := range []string{"NOTIFY news", "SELECT pg_notify('news', max(id)::text) FROM d", "DO $$BEGIN NOTIFY news; END$$"} {
		sender := r.Connect(t)
		pgtest.Exec(t, sender, sql)
		pgtest.Must(t, listener.WaitForNotification(ctx))
		want = append(want, sender.PID())
	}
	// A mapped trigger notifies on its target.
	writer := r.Connect(t)
	pgtest.Exec(t, writer, `CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_notify(TG_TABLE_NAME, ''); RETURN NULL; END$$;
		CALL shunt.add_mapping('public', 'tell', 't1')`)
	pgtest.Exec(t, writer, "CREATE TRIGGER tell AFTER INSERT ON m FOR EACH ROW EXECUTE FUNCTION tell()")
	const insert = "INSERT INTO m DEFAULT VALUES"
	pgtest.Exec(t, listener, "LISTEN m")
	pgtest.Exec(t, listener, insert)
	pgtest.Exec(t, writer, "BEGIN;"+insert+"; ROLLBACK")
	pgtest.Exec(t, writer, insert)
	pgtest.Must(t, listener.WaitForNotification(ctx))
	pgtest.Exec(t, listener, "UNLISTEN m")
	pgtest.Exec(t, listener, insert)
	want = append(want, listener.PID(), writer.PID())
	if !slices.Equal(senders, want) {
		t.Errorf("the senders were %d, want %d", senders, want)
	}
}

func TestATransactionIsIdleOnlyWhileItsClientIs(t *testing.T) {
	t.Parallel()
	r := spread(t, server.Config{})
	conn := r.Connect(t)
	pgtest.Exec(t, conn, "SET idle_in_transaction_session_timeout = '2s'")
	pgtest.Exec(t, conn, "BEGIN; UPDATE d SET n = 0; SELECT pg_sleep(2.5); COMMIT")

	pgtest.Exec(t, conn, "BEGIN; UPDATE d SET n = 1; SELECT 1")
	pgtest.Want(t, r.Connect(t), "WITH u AS (UPDATE d SET n = n + 2 RETURNING n) SELECT DISTINCT n FROM u", "2") // it waits for the locks
	_, err := conn.ReceiveMessage(t.Context())
	pgtest.WantCode(t, err, pgerrcode.IdleInTransactionSessionTimeout)
}
