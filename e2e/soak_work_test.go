package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

const soakFacts = 2000

// Each client has a row of counters to itself. The balances add up to zero. Facts never change.
const soakSchema = `
	CREATE TABLE counters (id integer PRIMARY KEY, n integer); INSERT INTO counters SELECT generate_series(0, %[1]d), 0;
	CREATE TABLE accounts (id integer PRIMARY KEY, balance integer); INSERT INTO accounts SELECT generate_series(0, %[2]d), 0;
	CREATE TABLE facts (id integer PRIMARY KEY, kind integer, value integer); INSERT INTO facts SELECT i, i %% 10, 7 * i FROM generate_series(0, %[2]d + 20) i;
	CREATE TABLE kinds (id integer PRIMARY KEY, name text, uses integer); INSERT INTO kinds SELECT i, 'k' || i, 0 FROM generate_series(0, 9) i;
	CREATE TABLE notes (id integer PRIMARY KEY, note text); INSERT INTO notes SELECT i, 'n' || i FROM generate_series(0, 9) i;
	CALL shunt.distribute_table('counters', key => 'id', targets => '{t1,t2}');
	CALL shunt.distribute_table('accounts', key => 'id', targets => '{t1,t2}');
	CALL shunt.distribute_table('facts', key => 'id', targets => '{t1,t2}');
	CALL shunt.add_mapping('public', 'kinds', 't1'); CALL shunt.add_mapping('public', 'kinds', 't2')`

type soak struct {
	*testing.T
	url string

	mu       sync.Mutex
	outcomes map[string]int
}

// A soaker is one client, who knows the answer to all that it asks.
type soaker struct {
	*soak
	*rand.Rand
	id   int
	conn *pgconn.PgConn
	// possible holds the values that its counter may have, in order, and last is the highest that it has tried to write.
	possible []int
	last     int
}

var errHungUp = errors.New("the client hung up")

func (s *soaker) run(ctx context.Context) {
	jobs := slices.Concat(
		slices.Repeat([]func() error{s.readFact, s.readCounter, s.writeCounter}, 8),
		slices.Repeat([]func() error{s.transfer, s.readPrepared, s.readInBlock, s.followSetting}, 3),
		[]func() error{s.audit, s.merge, s.gather, s.fetch, s.copyOut, s.failAndRecover, s.rarely, s.cancel, s.hangUp})
	for rest(ctx, time.Duration(s.IntN(2**soakClients))*time.Millisecond) && !s.Failed() {
		err := s.connect()
		if err == nil {
			err = jobs[s.IntN(len(jobs))]()
		}
		if s.judge(err); err != nil && s.conn != nil && s.conn.TxStatus() != 'I' {
			s.judge(pgtest.Try(s, s.conn, "ROLLBACK"))
		}
	}
	if s.conn != nil {
		s.conn.Close(context.Background())
	}
}

func (s *soaker) connect() (err error) {
	if s.conn != nil && !s.conn.IsClosed() {
		return nil
	}
	if s.conn, err = pgconn.Connect(s.Context(), s.url+"&application_name="+[]string{"plain", "offloaded"}[s.id%2]); err == nil {
		_, err = s.conn.Prepare(s.Context(), "fact", "SELECT value, name FROM facts f JOIN kinds k ON k.id = kind WHERE f.id = $1", nil)
	}
	if err != nil && s.conn != nil {
		s.conn.Close(s.Context())
	}
	return err
}

// judge allows only the errors that a restart explains.
func (s *soaker) judge(err error) {
	outcome := "right"
	switch report, told := errors.AsType[*pgconn.PgError](err); {
	case err == nil:
	case errors.Is(err, errHungUp):
		outcome = "hung up"
	case told && (pgerrcode.IsConnectionException(report.Code) || pgerrcode.IsTransactionRollback(report.Code)):
		outcome = report.Code
	default:
		s.Errorf("client %d: %v", s.id, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[outcome]++
}

// ask returns the values of all the rows that some statements give.
func (s *soaker) ask(sql string) (string, error) {
	results, err := s.conn.Exec(s.Context(), sql).ReadAll()
	if err != nil {
		return "", fmt.Errorf("%s: %w", sql, err)
	}
	return valuesOf(results...), nil
}

func valuesOf(results ...*pgconn.Result) string {
	var values [][]byte
	for _, result := range results {
		values = append(values, slices.Concat(result.Rows...)...)
	}
	return string(bytes.Join(values, []byte(" ")))
}

func (s *soaker) want(sql, format string, values ...any) error {
	got, err := s.ask(sql)
	if want := fmt.Sprintf(format, values...); err == nil && got != want {
		return fmt.Errorf("wrong answer: %s gave %q, want %q", sql, got, want)
	}
	return err
}

func (s *soaker) readFact() error {
	id := s.IntN(soakFacts)
	return s.want(fmt.Sprintf("SELECT value FROM facts WHERE id = %d", id), "%d", 7*id)
}

func (s *soaker) readPrepared() error {
	id := s.IntN(soakFacts)
	result := s.conn.ExecPrepared(s.Context(), "fact", [][]byte{[]byte(strconv.Itoa(id))}, nil, nil).Read()
	if got := valuesOf(result); result.Err == nil && got != fmt.Sprintf("%d k%d", 7*id, id%10) {
		return fmt.Errorf("wrong answer: fact %d is %q", id, got)
	}
	return result.Err
}

func (s *soaker) counterSQL() string {
	return fmt.Sprintf("SELECT n FROM counters WHERE id = %d", s.id)
}

func (s *soaker) readCounter() error { return s.checkCounter(s.counterSQL()) }

func (s *soaker) readInBlock() error {
	mode := []string{"", "READ ONLY", "ISOLATION LEVEL REPEATABLE READ"}[s.IntN(3)]
	return s.checkCounter("BEGIN " + mode + "; SELECT FROM kinds;" + s.counterSQL() + "; COMMIT")
}

func (s *soaker) checkCounter(sql string) error {
	got, err := s.ask(sql)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.possible, func(n int) bool { return strconv.Itoa(n) == got })
	if i < 0 {
		return fmt.Errorf("wrong answer: %s gave %q, want one of %v", sql, got, s.possible)
	}
	s.possible = s.possible[i:]
	return nil
}

func (s *soaker) writeCounter() error { return s.writeCounterAfter("") }

func (s *soaker) writeCounterAfter(sql string) error {
	s.last++
	_, err := s.ask(fmt.Sprintf("%sUPDATE counters SET n = %d WHERE id = %d AND n < %[2]d", sql, s.last, s.id))
	if report, told := errors.AsType[*pgconn.PgError](err); err == nil {
		s.possible = []int{s.last}
	} else if !told || report.Code == pgerrcode.TransactionResolutionUnknown {
		s.possible = append(s.possible, s.last)
	}
	return err
}

func (s *soaker) transfer() error {
	payer := s.IntN(soakFacts)
	return s.writeCounterAfter(fmt.Sprintf("UPDATE accounts SET balance = balance - 1 WHERE id = %d; UPDATE accounts SET balance = balance + 1 WHERE id = %d;",
		payer, payer+1+s.IntN(soakFacts-payer)))
}

func (s *soaker) audit() error { return s.want("SELECT sum(balance) FROM accounts", "0") }

func (s *soaker) followSetting() error {
	tenant := s.Int()
	return s.want(fmt.Sprintf("SET app.tenant = %d; SELECT current_setting('app.tenant') FROM facts WHERE id = %d", tenant, s.IntN(soakFacts)), "%d", tenant)
}

func (s *soaker) merge() error {
	id := s.IntN(soakFacts)
	return s.want(fmt.Sprintf("SELECT id FROM facts WHERE id >= %d ORDER BY id LIMIT 3", id), "%d %d %d", id, id+1, id+2)
}

// gather comes in many shapes, so that plans keep being made.
func (s *soaker) gather() error {
	id := s.IntN(soakFacts)
	return s.want(fmt.Sprintf("SELECT note AS n%d FROM facts f JOIN notes n ON n.id = kind WHERE f.id IN (%d, %d) ORDER BY f.id", s.IntN(100), id, id+1),
		"n%d n%d", id%10, (id+1)%10)
}

func (s *soaker) fetch() error {
	id := s.IntN(soakFacts)
	return s.want(fmt.Sprintf("BEGIN; DECLARE c CURSOR FOR SELECT id FROM facts WHERE id >= %d ORDER BY id; FETCH c; MOVE 5 c; FETCH c; COMMIT", id),
		"%d %d", id, id+6)
}

func (s *soaker) copyOut() error {
	var out strings.Builder
	_, err := s.conn.CopyTo(s.Context(), &out, "COPY (SELECT kind FROM facts WHERE id < 100 AND kind = 3) TO STDOUT")
	if err == nil && out.String() != strings.Repeat("3\n", 10) {
		return fmt.Errorf("wrong answer: COPY gave %q", out.String())
	}
	return err
}

// expect turns the error with a SQLSTATE into success, and success into an error.
func expect(code string, err error) error {
	if report, told := errors.AsType[*pgconn.PgError](err); told && report.Code == code {
		return nil
	} else if err == nil {
		return fmt.Errorf("wrong answer: no error %s", code)
	}
	return err
}

func (s *soaker) failAndRecover() error {
	_, err := s.ask(fmt.Sprintf("BEGIN; SAVEPOINT s; UPDATE counters SET n = -1 WHERE id = %d; INSERT INTO facts VALUES (1)", s.id))
	if err = expect(pgerrcode.UniqueViolation, err); err != nil {
		return err
	}
	return s.checkCounter("ROLLBACK TO s;" + s.counterSQL() + "; COMMIT")
}

// rarely does what pins a connection, or takes turns with all other clients.
func (s *soaker) rarely() error {
	switch s.IntN(8) {
	case 0:
		_, err := s.ask("UPDATE kinds SET uses = uses + 1 WHERE id = 0")
		return err
	case 1:
		defer s.conn.Close(s.Context())
		return s.want("CREATE TEMPORARY TABLE mine AS SELECT 3 AS id; SELECT value FROM facts JOIN mine USING (id)", "21")
	}
	return s.conn.Close(s.Context())
}

// cancel repeats its request, since one that comes before the statement does nothing.
func (s *soaker) cancel() error {
	ctx, stop := context.WithCancel(s.Context())
	var canceler sync.WaitGroup
	defer canceler.Wait()
	defer stop()
	conn := s.conn
	canceler.Go(func() {
		for wait := 5 * time.Millisecond; rest(ctx, wait); wait *= 2 {
			_ = conn.CancelRequest(s.Context()) // the statement's error tells
		}
	})
	_, err := s.ask("SELECT pg_sleep(30) FROM facts WHERE id IN (1, 2, 3, 4)")
	return expect(pgerrcode.QueryCanceled, err)
}

// hangUp leaves without a word, in the middle of a transaction or of a statement.
func (s *soaker) hangUp() error {
	sql := fmt.Sprintf("BEGIN; UPDATE accounts SET balance = balance + 1 WHERE id = %d; UPDATE counters SET n = -1 WHERE id = %d;", s.IntN(soakFacts), s.id)
	results := s.conn.Exec(s.Context(), sql+[]string{"", "SELECT * FROM facts", "SELECT pg_sleep(30) FROM facts WHERE id = 1"}[s.IntN(3)])
	time.Sleep(time.Duration(s.IntN(5000)) * time.Microsecond)
	s.conn.Conn().Close()
	_ = results.Close() // it has lost its connection
	s.conn = nil
	return errHungUp
}
