package clients

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

type address struct {
	City string
	Zip  int
	Mood string
}

// A pgxProgram writes down all that it is told.
type pgxProgram struct {
	*testing.T
	conn       *pgx.Conn
	transcript strings.Builder
}

func TestPgx(t *testing.T) {
	onEveryLayout(t, func(t *testing.T, url string) string {
		p := &pgxProgram{T: t}
		for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
			var err error
			p.conn, err = pgx.Connect(t.Context(), url+"&default_query_exec_mode="+mode)
			pgtest.Must(t, err)
			types, err := p.conn.LoadTypes(t.Context(), []string{"mood", "_mood", "address", "_address", "amount"})
			pgtest.Must(t, err)
			p.conn.TypeMap().RegisterTypes(types)
			p.conn.TypeMap().RegisterDefaultPgType(address{}, "address")
			p.load()
			p.batches()
			p.savepoints()
			p.note(p.conn.Exec(t.Context(), "TRUNCATE accounts RESTART IDENTITY CASCADE"))
			pgtest.Must(t, p.conn.Close(t.Context()))
		}
		return p.transcript.String()
	})
}

// note writes down an outcome. Only the database may have refused.
func (p *pgxProgram) note(outcome any, err error) {
	p.Helper()
	if _, refused := errors.AsType[*pgconn.PgError](err); !refused {
		pgtest.Must(p, err)
	}
	fmt.Fprintln(&p.transcript, outcome, err)
}

func (p *pgxProgram) show(rows pgx.Rows, _ error) { // the rows repeat the error
	p.Helper()
	p.note(pgx.CollectRows(rows, pgx.RowToMap))
}

func (p *pgxProgram) load() {
	ctx, moods := p.Context(), []string{"sad", "ok", "glad"}
	for n := range 6 {
		p.show(p.conn.Query(ctx, `INSERT INTO accounts (name, mood, moods, balance, seen, avatar, home, wait)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *`,
			fmt.Sprint("n'", n), moods[n%3], moods[n%3:], n, time.Unix(int64(n), 0), make([]byte, n), address{"Oslo", n, "ok"}, time.Hour))
	}
	p.note(p.conn.CopyFrom(ctx, pgx.Identifier{"accounts"}, []string{"name", "moods", "home"},
		pgx.CopyFromSlice(9, func(n int) ([]any, error) { return []any{"copied", moods, address{"Rome", n, "sad"}}, nil })))
	p.show(p.conn.Query(ctx, "SELECT mood, array_agg(home ORDER BY id) FROM accounts WHERE id = ANY($1) GROUP BY 1 ORDER BY 1", []int64{1, 2, 3, 8, 9}))
}

// batches sends one that works, and one that fails in the middle and so must leave nothing.
func (p *pgxProgram) batches() {
	for id, accounts := range [][]int{{1, 2, 3, 4}, {1, 2, 99, 4}} {
		var batch pgx.Batch
		for _, account := range accounts {
			batch.Queue("INSERT INTO entries (account_id, id, cents) VALUES ($1, $2, $3) RETURNING cents", account, id, account*7)
			batch.Queue("SELECT sum(cents) FROM entries JOIN kinds USING (kind)")
		}
		results := p.conn.SendBatch(p.Context(), &batch)
		for range batch.Len() {
			p.show(results.Query())
		}
		p.note("closed", results.Close())
	}
}

func (p *pgxProgram) savepoints() {
	ctx := p.Context()
	p.note("committed", pgx.BeginTxFunc(ctx, p.conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		p.note(tx.Exec(ctx, "UPDATE accounts SET balance = balance + $1", 10))
		p.note("released", pgx.BeginFunc(ctx, tx, func(inner pgx.Tx) error {
			p.note(inner.Exec(ctx, "DELETE FROM entries"))
			_, err := inner.Exec(ctx, "UPDATE accounts SET balance = balance - $1 WHERE id = $2", 50, 2)
			return err
		}))
		return nil
	}))
	p.show(p.conn.Query(ctx, "SELECT t.*, balance FROM totals t JOIN accounts USING (id) ORDER BY id"))
}
