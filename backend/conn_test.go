package backend

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// An exchange is the types of the messages that a server expects next, and its replies to them.
type exchange struct {
	expect  string
	replies []pgproto3.Message
}

func expect(types string, replies ...pgproto3.Message) exchange { return exchange{types, replies} }

var (
	parsed   = &pgproto3.ParseComplete{}
	bound    = &pgproto3.BindComplete{}
	closed   = &pgproto3.CloseComplete{}
	columns  = &pgproto3.RowDescription{}
	complete = &pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")}
	ready    = &pgproto3.ReadyForQuery{TxStatus: 'I'}
	failure  = &pgproto3.ErrorResponse{SeverityUnlocalized: "ERROR", Code: pgerrcode.DivisionByZero}
	fatal    = &pgproto3.ErrorResponse{SeverityUnlocalized: "FATAL", Code: pgerrcode.AdminShutdown}
)

func row(value string) pgproto3.Message { return &pgproto3.DataRow{Values: [][]byte{[]byte(value)}} }

// scripted returns a connection to a server that follows a script, and then hangs up.
func scripted(t *testing.T, script ...exchange) *Conn {
	client, server := net.Pipe()
	_ = client.SetDeadline(time.Now().Add(time.Minute)) // a new pipe takes it
	served := make(chan error, 1)
	go func() {
		defer server.Close()
		served <- serve(server, script)
	}()
	t.Cleanup(func() {
		client.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return New(&pgconn.HijackedConn{Conn: client, TxStatus: 'I', ParameterStatuses: map[string]string{}}, "t1")
}

func serve(conn net.Conn, script []exchange) error {
	in, out := wire.NewReader(conn, readBufferSize, readBufferSize), wire.NewWriter(conn)
	for i, step := range script {
		var got []byte
		for len(got) == 0 || in.Buffered() { // one write of the client's
			frame, err := in.Next()
			if err != nil {
				return fmt.Errorf("exchange %d: %w", i, err)
			}
			got = append(got, frame.Type())
		}
		if string(got) != step.expect {
			return fmt.Errorf("exchange %d: the server got %q, want %q", i, got, step.expect)
		}
		for _, reply := range step.replies {
			out.Message(reply)
		}
		if err := out.Flush(); err != nil {
			return fmt.Errorf("exchange %d: %w", i, err)
		}
	}
	return nil
}

func TestErrors(t *testing.T) {
	const sql = "SELECT 1/0"
	extended := func(c *Conn) error { return c.Do(&Request{SQL: []byte(sql)}) }
	for _, test := range []struct {
		name     string
		run      func(*Conn) error
		script   []exchange
		code     string
		stage    Stage
		reusable bool
	}{{
		name: "at Bind", run: extended,
		script: []exchange{expect("PBDES", parsed, failure, ready)},
		code:   failure.Code, stage: Binding, reusable: true,
	}, {
		name: "after a row", run: extended,
		script: []exchange{expect("PBDES", parsed, bound, columns, row("1"), failure, ready)},
		code:   failure.Code, stage: Running, reusable: true,
	}, {
		name: "queued before a simple query, which the server skips until Sync",
		run: func(c *Conn) error {
			c.Queue(sql)
			return c.Do(Command("SELECT 1"))
		},
		script: []exchange{expect("PBEQ", parsed, failure), expect("S", ready)},
		code:   failure.Code, stage: Unknown, reusable: true,
	}, {
		name: "in what was to be committed first",
		run: func(c *Conn) error {
			c.QueueCommitted([]string{sql}, nil)
			return extended(c)
		},
		script: []exchange{expect("PBEPBEPBEPBDES", parsed, bound, complete, parsed, failure, ready)},
		code:   failure.Code, stage: Unknown,
	}, {
		name: "fatal", run: extended,
		script: []exchange{expect("PBDES", fatal)},
		code:   pgerrcode.ConnectionFailure, stage: Unknown,
	}, {
		name: "a hang-up", run: extended,
		script: []exchange{expect("PBDES", parsed, bound)},
		code:   pgerrcode.ConnectionFailure, stage: Unknown,
	}} {
		t.Run(test.name, func(t *testing.T) {
			c := scripted(t, test.script...)
			err := test.run(c)
			if err == nil || sqlerr.From(err).Code != test.code || StageOf(err) != test.stage {
				t.Errorf("got %v at stage %d, want %s at stage %d", err, StageOf(err), test.code, test.stage)
			}
			if c.Reusable() != test.reusable {
				t.Errorf("reusable: got %t", c.Reusable())
			}
		})
	}
}

func TestAQueuedStatementsRowsAndNoticesAreDropped(t *testing.T) {
	c := scripted(t, expect("PBEPBDES",
		parsed, bound, &pgproto3.NoticeResponse{Message: "queued"}, row("queued"), complete,
		parsed, bound, columns, &pgproto3.NoticeResponse{Message: "own"}, row("own"), complete, ready))
	var notices []string
	c.OnNotice = func(frame wire.Frame) { notices = append(notices, frame.Report().Message) }
	c.Queue("SELECT 'queued'")
	_, rows, err := c.Rows(&Request{SQL: []byte("SELECT 'own'")})
	if got := fmt.Sprintf("%s %s", rows, notices); err != nil || got != "[[own]] [own]" {
		t.Errorf("got rows and notices %s, and error %v", got, err)
	}
}

func TestASimpleQueryBehindQueuedStatementsIsCommitted(t *testing.T) {
	open := &pgproto3.ReadyForQuery{TxStatus: 'T'}
	leftOpen := expect("PBEQ", parsed, bound, complete, complete, open)
	began := expect("PBEQ", parsed, bound, &pgproto3.CommandComplete{CommandTag: []byte("BEGIN")}, complete, open)
	c := scripted(t, leftOpen, expect("Q", complete, ready), leftOpen, expect("Q", failure, ready), began)
	c.Queue("DISCARD SEQUENCES")
	if err := c.Do(Command("DELETE FROM t")); err != nil || c.InTransaction() {
		t.Errorf("it was not committed: %v", err)
	}
	c.Queue("DISCARD SEQUENCES")
	if err := c.Do(Command("DELETE FROM t")); err == nil {
		t.Error("a failure to commit was lost")
	}
	c.Queue("BEGIN")
	if err := c.Do(Command("DELETE FROM t")); err != nil || !c.InTransaction() {
		t.Errorf("a block did not stay open: %v", err)
	}
}

func TestACancelAmongQueuedSettingsIsTheRequestsError(t *testing.T) {
	canceled := &pgproto3.ErrorResponse{SeverityUnlocalized: "ERROR", Code: pgerrcode.QueryCanceled}
	c := scripted(t, expect("PBEPBEPBEPBPBECH", parsed, bound, complete, parsed, bound, canceled), expect("S", ready))
	c.QueueCommitted([]string{"RESET ALL"}, nil)
	c.BindAndProbe(&Request{SQL: []byte("TABLE t")}, "SELECT 1")
	if err := c.FlushBind(); err != nil {
		t.Fatal(err)
	}
	if _, err := c.ProbeResult(); err == nil || sqlerr.From(err).Code != pgerrcode.QueryCanceled || c.Reusable() {
		t.Errorf("got error %v, and reusable is %t; want the cancel, and a connection that is not used again", err, c.Reusable())
	}
}

func TestWhenAStatementIsParsed(t *testing.T) {
	type use struct {
		key PlanKey
		exchange
	}
	var (
		parse      = expect("PBDES", parsed, bound, complete, ready)
		reuse      = expect("BDES", bound, complete, ready)
		replace    = expect("CPBDES", closed, parsed, bound, complete, ready)
		refuse     = expect("PBDES", failure, ready)
		deallocate = expect("BDES", bound, &pgproto3.CommandComplete{CommandTag: []byte("DEALLOCATE ALL")}, ready)

		named, newer, automatic = PlanKey{Generation: 1}, PlanKey{Generation: 2}, PlanKey{Generation: 1, Epoch: 1}
	)
	for name, uses := range map[string][]use{
		"each time without a key":              {{PlanKey{}, parse}, {PlanKey{}, parse}, {PlanKey{}, parse}},
		"once if the client named it":          {{named, parse}, {named, reuse}},
		"twice if the router chose to":         {{automatic, parse}, {automatic, parse}, {automatic, reuse}},
		"again under another key":              {{named, parse}, {newer, replace}, {newer, reuse}},
		"again if the server refused it":       {{named, refuse}, {named, parse}, {named, reuse}},
		"again once the server has dropped it": {{named, parse}, {named, deallocate}, {named, parse}},
	} {
		t.Run(name, func(t *testing.T) {
			var script []exchange
			for _, u := range uses {
				script = append(script, u.exchange)
			}
			c := scripted(t, script...)
			for i, u := range uses {
				err := c.Do(&Request{SQL: []byte("SELECT 1"), Plan: u.key})
				if fails := slices.Contains(u.replies, pgproto3.Message(failure)); (err != nil) != fails {
					t.Fatalf("use %d: got error %v", i, err)
				}
			}
		})
	}
}

func TestABatchAnswersOnlyTheReadsBeforeAFailure(t *testing.T) {
	c := scripted(t, expect(strings.Repeat("PBDE", 3)+"S", parsed, bound, columns, row("first"), complete, parsed, failure, ready))
	batch := []*Read{{}, {}, {}}
	if stalled, err := c.RunBatch(batch, time.Minute); stalled || err == nil {
		t.Fatalf("got stalled %t and error %v", stalled, err)
	}
	for i, read := range batch {
		if first := i == 0; read.Answered != first || strings.Contains(string(read.Reply), "first") != first {
			t.Errorf("read %d: answered %t with %q", i, read.Answered, read.Reply)
		}
	}
}

func TestMajorVersion(t *testing.T) {
	for version, want := range map[string]int{"15.4 (Debian 15.4-1)": 15, "18beta1": 18, "17": 17} {
		if got := MajorVersion(version); got != want {
			t.Errorf("%q: got %d, want %d", version, got, want)
		}
	}
}
