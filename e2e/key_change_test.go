package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

const (
	ticketTables = `CREATE TABLE tickets (owner integer, id integer, n integer DEFAULT 0);
		CREATE TABLE owners (id integer PRIMARY KEY, name text); CREATE TABLE notes (owner integer REFERENCES owners);
		INSERT INTO owners VALUES (1, 'ann'), (11, 'bob');`
	ticketRows   = "TRUNCATE tickets; INSERT INTO tickets VALUES (1, 1), (2, 2), (11, 3), (12, 4)"
	ticketLayout = `CALL shunt.distribute_table('tickets', method => 'range', key => 'owner', bounds => '{10}', targets => '{t1,t2}');
		CALL shunt.distribute_table('owners', key => 'id', colocate_with => 'tickets');
		CALL shunt.distribute_table('notes', key => 'owner', colocate_with => 'tickets')`
)

// raceWithKeyChange starts a statement while a change of keys is uncommitted, and returns its tag and rows, and then the table's.
func raceWithKeyChange(t *testing.T, url string, databases []string, change, waiter string) string {
	first, second := pgtest.Connect(t, url), pgtest.Connect(t, url)
	pgtest.Exec(t, first, ticketRows)
	pgtest.Exec(t, first, "BEGIN;"+change)
	answer := make(chan string, 1)
	go func() {
		results, err := second.Exec(t.Context(), waiter).ReadAll()
		said := fmt.Sprint(err)
		for _, result := range results {
			said += fmt.Sprintf(" %s %q", result.CommandTag, result.Rows)
		}
		answer <- said
	}()
	pgtest.Eventually(t, "the second statement waits", func() bool {
		return slices.ContainsFunc(databases, func(url string) bool {
			conn := pgtest.Connect(t, url)
			defer conn.Close(t.Context())
			return pgtest.Rows(t, conn, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") != nil
		})
	})
	pgtest.Exec(t, first, "COMMIT")
	return fmt.Sprint(<-answer, pgtest.Rows(t, first, "TABLE tickets ORDER BY id"))
}

func TestChangesOfTheDistributionKey(t *testing.T) {
	t.Parallel()
	reference, r := routertest.Reference(t, ticketTables), routertest.New(t, 2)
	pgtest.Exec(t, r.Connect(t), ticketTables+ticketLayout)

	t.Run("a writer that waited finds the row", func(t *testing.T) {
		const across = "UPDATE tickets SET owner = 11 WHERE owner = 1"
		for _, c := range []struct{ change, waiter string }{
			{across, "UPDATE tickets SET n = n + 1 WHERE id = 1"},
			{across, "BEGIN; DELETE FROM tickets WHERE id = 1 AND owner IN (1, 11); COMMIT"},
			{across, "SELECT * FROM tickets WHERE id = 1 FOR UPDATE"},
			{across, "UPDATE tickets SET owner = owner + 1 WHERE id = 1"},
			{across, "UPDATE tickets SET n = n + 1 WHERE owner = 1"},
			{"UPDATE tickets SET owner = owner + 1", "UPDATE tickets SET n = n + 1 WHERE id = 1 AND owner < 5"},
			{"UPDATE tickets SET owner = 1, n = 5 WHERE id = 1", "UPDATE tickets SET n = n + 1 WHERE owner = 1"},
			{"UPDATE tickets SET owner = 1, n = 5 WHERE id = 1", "UPDATE tickets SET owner = 1, n = n + 1 WHERE id = 1"},
			{"UPDATE tickets SET owner = 1 WHERE id IN (1, 3)", "UPDATE tickets SET n = n + 1 WHERE owner = 1 AND id = 1"},
		} {
			want := raceWithKeyChange(t, reference, []string{reference}, c.change, c.waiter)
			if got := raceWithKeyChange(t, r.URL, []string{r.Targets[0].URL, r.Targets[1].URL}, c.change, c.waiter); got != want {
				t.Errorf("%s\nafter %s\ngave %s\nwant %s", c.waiter, c.change, got, want)
			}
		}
	})

	t.Run("no update is lost", func(t *testing.T) {
		const rounds = 15
		pgtest.Exec(t, r.Connect(t), ticketRows)
		var writers sync.WaitGroup
		for _, sql := range []string{
			"UPDATE tickets SET n = n + 1 WHERE id = $1",
			"UPDATE tickets SET n = n + 1, owner = 12 - owner WHERE id = $1",
			"UPDATE tickets SET n = n + 1, owner = $1 WHERE id = $1 RETURNING n",
			"UPDATE tickets SET owner = 11 WHERE owner = $1",
		} {
			conn := r.Connect(t)
			writers.Go(func() {
				for range rounds {
					if err := conn.ExecParams(t.Context(), sql, [][]byte{[]byte("1")}, nil, nil, nil).Read().Err; err != nil {
						t.Errorf("%s: %v", sql, err)
						return
					}
				}
			})
		}
		writers.Wait()
		pgtest.Want(t, r.Connect(t), "SELECT n FROM tickets WHERE id = 1", strconv.Itoa(3*rounds))
	})

	t.Run("other rows stay free", func(t *testing.T) {
		first, second := r.Connect(t), r.Connect(t)
		pgtest.Exec(t, first, ticketRows)
		pgtest.Exec(t, first, "BEGIN; UPDATE tickets SET owner = 11 WHERE owner = 1")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := second.Exec(ctx, `UPDATE tickets SET n = 1 WHERE owner = 2; INSERT INTO tickets VALUES (3, 5), (13, 6);
			SELECT FROM tickets FOR UPDATE SKIP LOCKED; UPDATE tickets SET owner = 14 WHERE owner = 2`).ReadAll()
		pgtest.Must(t, err)
		pgtest.Fails(t, second, "SELECT FROM tickets WHERE id = 1 FOR UPDATE NOWAIT", pgerrcode.LockNotAvailable)
		pgtest.Want(t, first, "COMMIT; SELECT owner FROM tickets ORDER BY id", "11", "14", "11", "12", "3", "13")
	})

	t.Run("a key that is assigned its own value stays in place", func(t *testing.T) {
		conn := r.Connect(t)
		pgtest.Want(t, conn, "UPDATE owners SET id = 11, name = 'bo' WHERE name = 'bob' RETURNING *", "11|bo")
		pgtest.Want(t, conn, "UPDATE owners SET id = 1, name = name || left(gen_random_uuid() || timeofday(), 0) WHERE name = 'ann' RETURNING id", "1")
		pgtest.Exec(t, conn, "BEGIN; UPDATE owners SET id = 1, name = 'an' WHERE name = 'ann'; SAVEPOINT s")
		pgtest.Fails(t, conn, "UPDATE owners SET id = 12 WHERE name = 'an'", pgerrcode.FeatureNotSupported)
		pgtest.Want(t, conn, "ROLLBACK TO s; COMMIT; TABLE owners ORDER BY 1", "1|an", "11|bo")
	})
}
