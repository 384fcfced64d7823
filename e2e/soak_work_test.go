package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
)

const (
	soakFacts = 2000
	// soakCapital is the sum of the balances.
	soakCapital = (soakFacts + 1) * 1000
)

// Each client has a row of counters to itself. Transfers keep the sum of the balances. Facts never change.
const soakSchema = `
	CREATE TABLE counters (id integer PRIMARY KEY, n integer); INSERT INTO counters SELECT generate_series(0, %[1]d), 0;
	CREATE TABLE accounts (id integer PRIMARY KEY, balance integer); INSERT INTO accounts SELECT generate_series(0, %[2]d), 1000;
	CREATE TABLE facts (id integer PRIMARY KEY, kind integer, value integer);
	INSERT INTO facts SELECT i, i %% 10, 7 * i FROM generate_series(0, %[2]d + 20) i;
	CREATE TABLE kinds (id integer PRIMARY KEY, name text, uses integer);
	INSERT INTO kinds SELECT i, 'k' || i, 0 FROM generate_series(0, 9) i;
	CREATE TABLE notes (id integer PRIMARY KEY, note text); INSERT INTO notes SELECT i, 'n' || i FROM generate_series(0, 9) i;
	CALL shunt.distribute_table('counters', key => 'id', targets => '{t1,t2}');
	CALL shunt.distribute_table('accounts', key => 'id', targets => '{t1,t2}');
	CALL shunt.distribute_table('facts', key => 'id', targets => '{t1,t2}');
	CALL shunt.add_mapping('public', 'kinds', 't1'); CALL shunt.add_mapping('public', 'kinds', 't2')`

// A soakJob returns nil if it got the right answer.
type soakJob struct {
	name   string
	weight int // how often it is chosen, against the others
	run    func(*soakClient) error
}

var soakJobs = []soakJob{
	{"point read", 64, (*soakClient).readFact},
	{"read of own writes", 64, (*soakClient).readCounter},
	{"point write", 64, (*soakClient).writeCounter},
	{"commit across targets", 24, (*soakClient).transfer},
	{"prepared join", 24, (*soakClient).readPrepared},
	{"read in a block", 24, (*soakClient).readInBlock},
	{"setting", 24, (*soakClient).followSetting},
	{"offloaded read", 8, (*soakClient).readServerName},
	{"sum across targets", 8, (*soakClient).audit},
	{"merge", 8, (*soakClient).merge},
	{"gather", 8, (*soakClient).gather},
	{"cursor", 8, (*soakClient).fetch},
	{"COPY", 8, (*soakClient).copyOut},
	{"savepoint", 8, (*soakClient).failAndRecover},
	{"cancel", 8, (*soakClient).cancel},
	{"hang-up", 8, (*soakClient).hangUp},
	{"logout", 6, (*soakClient).logOut},
	{"write of copies", 1, (*soakClient).writeCopies},   // all clients take turns at it
	{"temporary table", 1, (*soakClient).joinTemporary}, // it pins a connection
}

func (c *soakClient) readFact() error {
	id := c.IntN(soakFacts)
	return c.want(fmt.Sprintf("SELECT value FROM facts WHERE id = %d", id), "%d", 7*id)
}

func (c *soakClient) readPrepared() error {
	id := c.IntN(soakFacts)
	result := c.conn.ExecPrepared(c.ctx, "fact", [][]byte{[]byte(strconv.Itoa(id))}, nil, nil).Read()
	if got := valuesOf(result); result.Err == nil && got != fmt.Sprintf("%d k%d", 7*id, id%10) {
		return fmt.Errorf("wrong answer: fact %d is %q", id, got)
	}
	return result.Err
}

func (c *soakClient) readCounter() error { return c.readCounterBetween("", "") }

func (c *soakClient) readInBlock() error {
	mode := []string{"", "READ ONLY", "ISOLATION LEVEL REPEATABLE READ"}[c.IntN(3)]
	return c.readCounterBetween("BEGIN "+mode+"; SELECT FROM kinds;", "; COMMIT")
}

func (c *soakClient) writeCounter() error { return c.writeCounterAfter("") }

func (c *soakClient) transfer() error {
	payer := c.IntN(soakFacts)
	payee := payer + 1 + c.IntN(soakFacts-payer) // locking in one order avoids deadlocks
	const update = "UPDATE accounts SET balance = balance + %d WHERE id = %d;"
	return c.writeCounterAfter(fmt.Sprintf(update+update, -1, payer, 1, payee))
}

func (c *soakClient) audit() error {
	return c.want("SELECT sum(balance) FROM accounts", "%d", soakCapital)
}

func (c *soakClient) followSetting() error {
	tenant := c.Int()
	return c.want(fmt.Sprintf("SET app.tenant = %d; SELECT current_setting('app.tenant') FROM facts WHERE id = %d", tenant, c.IntN(soakFacts)), "%d", tenant)
}

func (c *soakClient) merge() error {
	id := c.IntN(soakFacts)
	return c.want(fmt.Sprintf("SELECT id FROM facts WHERE id >= %d ORDER BY id LIMIT 3", id), "%d %d %d", id, id+1, id+2)
}

// gather comes in many shapes, so that plans keep being made.
func (c *soakClient) gather() error {
	id := c.IntN(soakFacts)
	return c.want(fmt.Sprintf("SELECT note AS n%d FROM facts f JOIN notes n ON n.id = kind WHERE f.id IN (%d, %d) ORDER BY f.id", c.IntN(100), id, id+1),
		"n%d n%d", id%10, (id+1)%10)
}

func (c *soakClient) fetch() error {
	id := c.IntN(soakFacts)
	return c.want(fmt.Sprintf("BEGIN; DECLARE c CURSOR FOR SELECT id FROM facts WHERE id >= %d ORDER BY id; FETCH c; MOVE 5 c; FETCH c; COMMIT", id),
		"%d %d", id, id+6)
}

func (c *soakClient) copyOut() error {
	var out strings.Builder
	_, err := c.conn.CopyTo(c.ctx, &out, "COPY (SELECT kind FROM facts WHERE id < 100 AND kind = 3) TO STDOUT")
	if err == nil && out.String() != strings.Repeat("3\n", 10) {
		return fmt.Errorf("wrong answer: COPY gave %q", out.String())
	}
	return err
}

func (c *soakClient) failAndRecover() error {
	sql := fmt.Sprintf("BEGIN; SAVEPOINT s; UPDATE counters SET n = -1 WHERE id = %d; INSERT INTO facts VALUES (1)", c.id)
	if err := c.wantError(sql, pgerrcode.UniqueViolation); err != nil {
		return err
	}
	return c.readCounterBetween("ROLLBACK TO s;", "; COMMIT")
}

func (c *soakClient) readServerName() error {
	name, err := c.ask(fmt.Sprintf("SELECT current_setting('cluster_name') FROM facts WHERE id = %d", c.IntN(soakFacts)))
	if name == "" {
		return err
	}
	if !c.mayOffload() {
		return fmt.Errorf("wrong answer: client %d was served by the %s", c.id, name)
	}
	c.offloaded.Add(1)
	return nil
}

func (c *soakClient) writeCopies() error {
	_, err := c.ask("UPDATE kinds SET uses = uses + 1 WHERE id = 0")
	if err == nil {
		c.uses.Add(1)
	} else if inDoubt(err) {
		c.usesInDoubt.Add(1)
	}
	return err
}

func (c *soakClient) joinTemporary() error {
	defer c.conn.Close(c.ctx)
	return c.want("CREATE TEMPORARY TABLE mine AS SELECT 3 AS id; SELECT value FROM facts JOIN mine USING (id)", "21")
}

func (c *soakClient) logOut() error { return c.conn.Close(c.ctx) }

// cancel repeats its request, since one that comes before the statement does nothing.
func (c *soakClient) cancel() error {
	ctx, stop := context.WithCancel(c.ctx)
	var canceler sync.WaitGroup
	defer canceler.Wait()
	defer stop()
	canceler.Go(func() {
		for wait := 5 * time.Millisecond; sleep(ctx, wait); wait *= 2 {
			_ = c.conn.CancelRequest(c.ctx) // the statement's error tells
		}
	})
	return c.wantError("SELECT pg_sleep(600) FROM facts WHERE id IN (1, 2, 3, 4)", pgerrcode.QueryCanceled)
}

// hangUp leaves without a word, in the middle of a transaction or of a statement.
func (c *soakClient) hangUp() error {
	sql := fmt.Sprintf("BEGIN; UPDATE accounts SET balance = balance + 1 WHERE id = %d; UPDATE counters SET n = -1 WHERE id = %d;", c.IntN(soakFacts), c.id)
	results := c.conn.Exec(c.ctx, sql+[]string{"", "SELECT * FROM facts", "SELECT pg_sleep(600) FROM facts WHERE id = 1"}[c.IntN(3)])
	time.Sleep(time.Duration(c.IntN(5000)) * time.Microsecond)
	c.conn.Conn().Close()
	_ = results.Close() // it has lost its connection
	c.conn = nil
	return nil
}
