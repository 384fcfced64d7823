package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// In the bank, the balances add up to bankCapital, and home's receipts are those of the transfers that asked for one.
const bankSchema = `
	CREATE TABLE accounts (id integer PRIMARY KEY, balance integer NOT NULL);
	CREATE TABLE transfers (id integer PRIMARY KEY, payer integer, payee integer, receipt boolean);
	CREATE TABLE receipts (id integer PRIMARY KEY);
	INSERT INTO accounts SELECT generate_series(0, 19), 1000000;
	CALL shunt.distribute_table('accounts', key => 'id', targets => '{t1,t2}');
	CALL shunt.distribute_table('transfers', key => 'id', targets => '{t1,t2}')`

const bankCapital = 20 * 1_000_000

const missingReceipts = "SELECT (SELECT count(*) FROM transfers WHERE receipt) - (SELECT count(*) FROM receipts)"

// The values that each audit gives add up to bankCapital, so that rows which go missing are noticed too.
var audits = []string{
	"SELECT sum(balance) FROM accounts",
	"SELECT balance FROM accounts ORDER BY id",
	fmt.Sprint(missingReceipts, " + ", bankCapital),
	"BEGIN; SELECT balance FROM accounts;" + missingReceipts + "; COMMIT",
	"BEGIN; DECLARE c CURSOR FOR SELECT balance FROM accounts; FETCH 3 FROM c; FETCH ALL FROM c; COMMIT",
	`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT balance FROM accounts WHERE id = 7; SELECT balance FROM accounts WHERE id <> 7;
		SELECT count(*) FROM receipts; SELECT -count(*) FROM transfers WHERE receipt; COMMIT`,
}

// A bank is clients that transfer money and audit it, whatever happens to the routers and servers meanwhile.
type bank struct {
	*testing.T
	lastID, committed, audited atomic.Int64
	// stop ends the clients' work, and waits for it.
	stop func()

	mu      sync.Mutex
	present map[string]bool // by id, for the transfers whose outcome the client was told
}

// openBank creates the tables, and gives each router some clients that transfer and some that audit.
func openBank(t *testing.T, routers []*routerProcess, tellers, auditors int) *bank {
	pgtest.Must(t, fixtures.Exec(t.Context(), routers[0].url, bankSchema))
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	b := &bank{T: t, present: map[string]bool{}, stop: func() { cancel(); clients.Wait() }}
	for _, router := range routers {
		for range tellers {
			clients.Go(func() { b.client(ctx, router.url, b.transfer) })
		}
		for range auditors {
			clients.Go(func() { b.client(ctx, router.url, b.audit) })
		}
	}
	return b
}

// client repeats some work until ctx ends, on a new connection after each failure.
func (b *bank) client(ctx context.Context, url string, work func(*pgconn.PgConn) error) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			continue
		}
		for err == nil && ctx.Err() == nil {
			err = work(conn)
		}
		conn.Close(context.Background())
		if pgtest.Code(err) == pgerrcode.InternalError {
			b.Error(err)
		}
	}
}

func (b *bank) transfer(conn *pgconn.PgConn) error {
	id, payer, receipt := b.lastID.Add(1), rand.IntN(19), rand.IntN(3) == 0
	payee := payer + 1 + rand.IntN(19-payer) // locking in one order keeps deadlocks from slowing the test
	sql := fmt.Sprintf(`UPDATE accounts SET balance = balance - 1 WHERE id = %d; UPDATE accounts SET balance = balance + 1 WHERE id = %d;
		INSERT INTO transfers VALUES (%d, %[1]d, %[2]d, %[4]t)`, payer, payee, id, receipt)
	if receipt {
		sql += fmt.Sprintf("; INSERT INTO receipts VALUES (%d)", id)
	}
	err := pgtest.Try(b, conn, sql)
	if err == nil {
		b.committed.Add(1)
	}
	if !inDoubt(err) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.present[strconv.FormatInt(id, 10)] = err == nil
	}
	return err
}

func (b *bank) audit(conn *pgconn.PgConn) error {
	sql := audits[rand.IntN(len(audits))]
	total, err := addUp(b, conn, sql)
	if err != nil {
		return err
	}
	if b.audited.Add(1); total != bankCapital {
		b.Errorf("torn read: %s\nis off by %d", sql, total-bankCapital)
	}
	return nil
}

// awaitBusiness returns once so many more transfers and audits have succeeded.
func (b *bank) awaitBusiness(transfers, audits int64) {
	transfers += b.committed.Load()
	audits += b.audited.Load()
	pgtest.Eventually(b, "business goes on", func() bool { return b.committed.Load() > transfers && b.audited.Load() > audits })
}

func (b *bank) checkBooks(c *cluster.Cluster, router *pgconn.PgConn) {
	for _, db := range c.Databases() {
		conn := pgtest.Connect(b, db.URL)
		pgtest.Within(b, 5*time.Second, db.Name+" has no lock and no decision left", func() bool {
			return pgtest.Rows(b, conn, "SELECT 1 FROM pg_locks WHERE pid IS NULL OR locktype = 'transactionid' UNION ALL SELECT 1 FROM shunt.decision") == nil
		})
	}
	found := map[string]bool{}
	for _, id := range pgtest.Rows(b, router, "SELECT id FROM transfers") {
		found[id] = true
	}
	for id, present := range b.present {
		if found[id] != present {
			b.Errorf("transfer %s: acknowledged is %t, and present is %t", id, present, found[id])
		}
	}
	pgtest.Want(b, router, missingReceipts, "0")
	pgtest.Want(b, router, `SELECT id FROM accounts a
		WHERE balance - 1000000 <> (SELECT count(*) FILTER (WHERE payee = a.id) - count(*) FILTER (WHERE payer = a.id) FROM transfers)`)
}
