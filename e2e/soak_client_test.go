package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

// A soakClient knows the answer to all that it asks.
type soakClient struct {
	*soak
	*rand.Rand
	id   int
	conn *pgconn.PgConn
	ctx  context.Context // of the current job
	// possible holds the values that its counter may have, in order, and last is the highest that it has tried to write.
	possible []int
	last     int
}

func newSoakClient(s *soak, id int) *soakClient {
	return &soakClient{soak: s, id: id, Rand: rand.New(rand.NewPCG(1, uint64(id))), possible: []int{0}}
}

// run does random jobs until ctx ends. It pauses between them, so that all clients together start about 1,000 a second.
func (c *soakClient) run(ctx context.Context) {
	var jobs []soakJob
	for _, job := range soakJobs {
		jobs = append(jobs, slices.Repeat([]soakJob{job}, job.weight)...)
	}
	meanPause := time.Duration(*soakClients) * time.Millisecond
	for sleep(ctx, time.Duration(c.Int64N(int64(2*meanPause)))) {
		job := jobs[c.IntN(len(jobs))]
		c.judge(job.name, func() error { return c.do(job) })
	}
	if c.conn != nil {
		c.conn.Close(c.Context())
	}
}

// do runs a job, which must not hang, and leaves no transaction open.
func (c *soakClient) do(job soakJob) error {
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithTimeout(c.Context(), pgtest.Patience)
	defer cancel()
	if err := c.connect(); err != nil {
		return err
	}
	err := job.run(c)
	if err != nil && !c.conn.IsClosed() && c.conn.TxStatus() != 'I' {
		if _, rollbackErr := c.ask("ROLLBACK"); rollbackErr != nil {
			c.Errorf("after %v: %v", err, rollbackErr)
		}
	}
	return err
}

// mayOffload reports whether the client has the application_name whose reads may go to the standby.
func (c *soakClient) mayOffload() bool { return c.id%2 == 1 }

func (c *soakClient) connect() (err error) {
	if c.conn != nil && !c.conn.IsClosed() {
		return nil
	}
	url := c.url
	if c.mayOffload() {
		url += "&application_name=offloaded"
	}
	if c.conn, err = pgconn.Connect(c.ctx, url); err != nil {
		return err
	}
	_, err = c.conn.Prepare(c.ctx, "fact", "SELECT value, name FROM facts f JOIN kinds k ON k.id = kind WHERE f.id = $1", nil)
	if err != nil {
		c.conn.Close(c.ctx)
	}
	return err
}

// ask returns the values of all the rows that some statements give.
func (c *soakClient) ask(sql string) (string, error) {
	results, err := c.conn.Exec(c.ctx, sql).ReadAll()
	if err != nil {
		return "", fmt.Errorf("%s: %w", sql, err)
	}
	return valuesOf(results...), nil
}

// want is ask for statements whose answer is known.
func (c *soakClient) want(sql, format string, values ...any) error {
	got, err := c.ask(sql)
	if want := fmt.Sprintf(format, values...); err == nil && got != want {
		return fmt.Errorf("wrong answer: %s gave %q, want %q", sql, got, want)
	}
	return err
}

// wantError is ask for statements that must fail with a SQLSTATE.
func (c *soakClient) wantError(sql, code string) error {
	switch _, err := c.ask(sql); {
	case err == nil:
		return fmt.Errorf("wrong answer: %s succeeded, want %s", sql, code)
	case pgtest.Code(err) != code:
		return err
	}
	return nil
}

// readCounterBetween reads the client's counter among other statements, which give no values.
func (c *soakClient) readCounterBetween(before, after string) error {
	got, err := c.ask(fmt.Sprintf("%sSELECT n FROM counters WHERE id = %d%s", before, c.id, after))
	if err != nil {
		return err
	}
	return c.sawCounter(got)
}

// sawCounter checks a value of the counter, and rules out the earlier ones from now on.
func (c *soakClient) sawCounter(got string) error {
	i := slices.IndexFunc(c.possible, func(n int) bool { return strconv.Itoa(n) == got })
	if i < 0 {
		return fmt.Errorf("wrong answer: counter %d is %q, want one of %v", c.id, got, c.possible)
	}
	c.possible = c.possible[i:]
	return nil
}

// writeCounterAfter raises the counter in one transaction with other statements.
func (c *soakClient) writeCounterAfter(sql string) error {
	c.last++
	_, err := c.ask(fmt.Sprintf("%sUPDATE counters SET n = %d WHERE id = %d AND n < %[2]d", sql, c.last, c.id))
	if err == nil {
		c.possible = []int{c.last}
	} else if inDoubt(err) {
		c.possible = append(c.possible, c.last)
	}
	return err
}
