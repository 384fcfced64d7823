package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// A crowd is clients that keep reading rows by their keys, and check each answer.
type crowd struct {
	*routertest.Router
	answers atomic.Int64
}

func gatherCrowd(t *testing.T) *crowd {
	t.Helper()
	c := &crowd{Router: routertest.New(t, 1)}
	pgtest.Exec(t, c.Connect(t), `
		CREATE TABLE cells (id integer PRIMARY KEY, square integer, born timestamptz DEFAULT '2026-01-01 00:00Z');
		INSERT INTO cells SELECT g, g * g FROM generate_series(0, 999) g;
		CREATE TABLE locked (id integer PRIMARY KEY, filling text);
		INSERT INTO locked VALUES (1, repeat('x', 8000));
		CALL shunt.add_mapping('public', 'cells', 't1');
		CALL shunt.add_mapping('public', 'locked', 't1')`)
	ctx, disperse := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for i := range 24 {
		conn := c.Connect(t)
		zone, born := "UTC", "2026-01-01 00:00:00+00"
		if i%4 == 0 {
			zone, born = "Asia/Tokyo", "2026-01-01 09:00:00+09"
		}
		pgtest.Exec(t, conn, "SET TIME ZONE '"+zone+"'")
		readers.Go(func() {
			for id := i; ctx.Err() == nil; id = (id + 37) % 1000 {
				results, err := conn.Exec(context.Background(), fmt.Sprint("SELECT square, born FROM cells WHERE id = ", id)).ReadAll()
				if err != nil || string(results[0].Rows[0][0]) != strconv.Itoa(id*id) || string(results[0].Rows[0][1]) != born {
					t.Errorf("row %d in %s: got %v", id, zone, err)
					return
				}
				c.answers.Add(1)
			}
		})
	}
	t.Cleanup(func() {
		disperse()
		readers.Wait()
	})
	return c
}

// goesOn requires the crowd to get many more answers.
func (c *crowd) goesOn(t *testing.T) {
	t.Helper()
	enough := c.answers.Load() + 1000
	pgtest.Eventually(t, "the other clients go on", func() bool { return c.answers.Load() > enough })
}

func TestClientsWhoseReadsShareAConnection(t *testing.T) {
	c := gatherCrowd(t)

	t.Run("share transactions", func(t *testing.T) {
		target := pgtest.Connect(t, c.Targets[0].URL)
		pgtest.Eventually(t, "a batch of several reads", func() bool {
			return len(pgtest.Rows(t, target, `SELECT FROM pg_stat_activity
				WHERE datname = current_database() AND query LIKE 'SELECT square%= $1' AND query_start > xact_start`)) > 0
		})
	})

	t.Run("do not get each other's errors", func(t *testing.T) {
		conn := c.Connect(t)
		for range 200 {
			pgtest.Fails(t, conn, "SELECT 1 / square FROM cells WHERE id = 0", pgerrcode.DivisionByZero)
			pgtest.Want(t, conn, "SELECT 1 / square FROM cells WHERE id = 1", "1")
		}
	})

	t.Run("do not wait for a blocked read, or get its cancel", func(t *testing.T) {
		locker, blocked := pgtest.Connect(t, c.Targets[0].URL), c.Connect(t)
		pgtest.Exec(t, blocked, "SELECT id FROM locked WHERE id = 1")
		pgtest.Exec(t, locker, "BEGIN; LOCK locked")
		for range 5 {
			ended := pgtest.Background(t, blocked, "SELECT id FROM locked WHERE id = 1")
			c.goesOn(t)
			pgtest.Eventually(t, "the cancel", func() bool { return blocked.CancelRequest(t.Context()) == nil && len(ended) > 0 })
			if err := <-ended; pgtest.Code(err) != pgerrcode.QueryCanceled {
				t.Fatalf("got %v", err)
			}
		}
		pgtest.Exec(t, locker, "COMMIT")
	})

	t.Run("do not get the cancels of a quick read", func(t *testing.T) {
		conn := c.Connect(t)
		for range 50 {
			var canceling sync.WaitGroup
			canceling.Go(func() { _ = conn.CancelRequest(t.Context()) })
			for range 10 {
				if err := pgtest.Try(t, conn, "SELECT square FROM cells WHERE id = 2"); err != nil && pgtest.Code(err) != pgerrcode.QueryCanceled {
					t.Fatal(err)
				}
			}
			canceling.Wait()
		}
	})

	t.Run("do not wait for a client that does not read", func(t *testing.T) {
		deaf, err := pgconn.Connect(t.Context(), c.URL)
		pgtest.Must(t, err)
		defer deaf.Conn().Close()
		query, _ := (&pgproto3.Query{String: "SELECT filling FROM locked WHERE id = 1"}).Encode(nil)
		_, err = deaf.Conn().Write([]byte(strings.Repeat(string(query), 1500))) // more answers than the sockets hold
		pgtest.Must(t, err)
		for range 3 {
			c.goesOn(t)
		}
	})

	t.Run("see a change of columns", func(t *testing.T) {
		conn := c.Connect(t)
		for range 3 {
			pgtest.Want(t, conn, "SELECT * FROM locked WHERE id = 2")
		}
		pgtest.Exec(t, conn, "ALTER TABLE locked DROP filling, ADD extra integer DEFAULT 7")
		pgtest.Want(t, conn, "SELECT * FROM locked WHERE id = 1", "1|7")
	})
}
