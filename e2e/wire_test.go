package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/wire"
)

func TestMessagesAreThoseOfPostgreSQL(t *testing.T) {
	t.Parallel()
	rig := newWireRig(t)
	paths, err := fs.Glob(testdata, "testdata/wire/*.txt")
	if pgtest.Must(t, err); len(paths) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, path := range paths {
		text, err := testdata.ReadFile(path)
		pgtest.Must(t, err)
		for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			lines, tables := strings.Split(block, "\n"), placements
			if !strings.Contains(block, "$T") {
				tables = tables[:1]
			}
			for _, table := range tables {
				t.Run(strings.TrimPrefix(lines[0], "# ")+"/"+table, func(t *testing.T) { rig.same(t, expand(lines[1:], table)) })
			}
		}
	}
}

var (
	wireSeed    = flag.Uint64("wire.seed", 1, "the seed of the first random script")
	wireScripts = flag.Uint64("wire.scripts", 120, "how many random scripts to play")
)

func TestRandomMessagesAreThoseOfPostgreSQL(t *testing.T) {
	t.Parallel()
	rig := newWireRig(t)
	for seed := *wireSeed; seed < *wireSeed+*wireScripts; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { rig.same(t, randomScript(rand.New(rand.NewPCG(seed, 0)))) })
	}
}

// randomScript returns batches of messages about a few names. Most make sense, and the rest are slips that a driver could make.
func randomScript(dice *rand.Rand) (script []string) {
	pick := func(choices ...string) string { return choices[dice.IntN(len(choices))] }
	add := func(lines ...string) { script = append(script, expand(lines, pick(placements...))...) }
	statement := func() string { return pick("", "", "s", "u") }
	portal := func() string { return pick("", "", "p", "q") }
	named := func() string { return pick("p", "q") } // a failed simple query leaves PostgreSQL an unnamed portal of its own
	rows := func() string { return pick("0", "0", "1", "2", "7") }
	withParam := func() string {
		return pick("SELECT id, note FROM $T WHERE id = $1", "SELECT id FROM $T WHERE id > $1 ORDER BY id", "SELECT sum(k) + $1 FROM $T",
			"SELECT k, count(*) FROM $T WHERE id <> $1 GROUP BY 1 ORDER BY 1", "UPDATE $T SET k = k + 1 WHERE id >= $1",
			"INSERT INTO $T VALUES ($1, 0, 'new') RETURNING id", "DELETE FROM $T WHERE id = $1")
	}
	plain := func() string {
		return pick("BEGIN", "BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "ROLLBACK", "SAVEPOINT a", "ROLLBACK TO a", "RELEASE a", " ", "SELEC",
			"SELECT id, k FROM $T ORDER BY id", "SELECT count(*) FROM $T WHERE k = '1'", "SELECT count(*) FROM $T WHERE k = 'x'", "SELECT nothing FROM $T",
			"SELECT 1 / (k - k) FROM $T ORDER BY id", "SET application_name = 'one'", "SHOW application_name",
			"DEALLOCATE s", "DEALLOCATE ALL", "PREPARE u (integer) AS SELECT k FROM $T WHERE id = $1", "CLOSE p")
	}
	values := func() string {
		return pick(" values=3", " values=5", " values=9", " values=6 results=1", " formats=1 values=%00%00%00%02", " values=1", " values=x", "")
	}
	for range 12 {
		if dice.IntN(3) == 0 {
			add("Query | " + pick(plain(), plain(), plain(), plain()+"; "+plain(), "EXECUTE s (2)", "FETCH 2 FROM p", "MOVE q", "SET LOCAL application_name = 'two'",
				"DECLARE q NO SCROLL CURSOR FOR SELECT id FROM $T ORDER BY id"))
			continue
		}
		for range 1 + dice.IntN(4) {
			switch s, p := statement(), portal(); dice.IntN(12) {
			case 0, 1:
				add("Run | " + plain())
			case 2, 3:
				add("Run" + values() + " | " + withParam())
			case 4, 5:
				add("Parse | "+withParam(), "Bind portal="+p+values(), "Execute portal="+p+" rows="+rows())
			case 6:
				add(pick("Parse statement="+s+" | "+withParam(), "Parse statement="+s+" | "+withParam(), "Parse statement=u | "+plain()))
			case 7, 8:
				add("Bind statement=" + s + " portal=" + p + values())
			case 9, 10:
				add("Execute portal=" + named() + " rows=" + rows())
			default:
				add(pick("Describe statement="+s, "Describe portal="+named(), "Close statement="+s, "Close portal="+p, "Flush"))
			}
		}
		add("Sync")
	}
	add("Query | ROLLBACK")
	for _, table := range placements {
		add("Query | SELECT * FROM "+table+" ORDER BY id",
			"Query | DELETE FROM "+table+"; INSERT INTO "+table+" SELECT g, g % 3, 'note ' || g FROM generate_series(1, 7) g")
	}
	return script
}

// unlogged drops the router's log, which a fuzz target may not write to its F.
type unlogged struct{ testing.TB }

func (unlogged) Helper()             {}
func (unlogged) Log(...any)          {}
func (unlogged) Logf(string, ...any) {}

// FuzzMessages sends any messages at all. The router must go on answering, or say why it ends the connection.
// The input is a type, a length of one byte and a body, repeated.
func FuzzMessages(f *testing.F) {
	rig := newWireRig(unlogged{f})
	for seed := range uint64(10) {
		var input []byte
		dice := rand.New(rand.NewPCG(seed, 0))
		for _, line := range append(randomScript(dice)[:20], "Call function=177 values=1,2", "Query | COPY distributed FROM STDIN", "CopyData | 9") {
			frame := wire.Frame(encodeLine(f, line))
			input = append(append(input, frame.Type(), byte(len(frame.Body()))), frame.Body()...)
		}
		f.Add(input)
		for range 8 {
			input = bytes.Clone(input)
			input[dice.IntN(len(input))] = byte(dice.UintN(256))
			f.Add(input)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var frames []byte
		for len(input) >= 2 && input[0] != wire.Terminate {
			end := min(2+int(input[1]), len(input))
			frames, input = wire.AppendFrame(frames, input[0], input[2:end]), input[end:]
		}
		for _, line := range []string{"CopyFail", "Sync", "Query | ROLLBACK", "Query | NOTIFY the_end"} {
			frames = append(frames, encodeLine(t, line)...)
		}
		p := dialPeer(t, rig.router.URL+"&statement_timeout=5s")
		defer p.Close()
		_, err := p.Write(frames)
		pgtest.Must(t, err)
		replies := p.until(`CommandComplete "NOTIFY`)
		if n := len(replies); replies[n-1] == connectionEnded && (n < 2 || !strings.HasPrefix(replies[n-2], "ErrorResponse FATAL 08P01")) {
			t.Errorf("got %q", replies)
		}
		for _, reply := range replies {
			if strings.Contains(reply, "ERROR "+pgerrcode.InternalError) {
				t.Errorf("got %q", replies)
			}
		}
	})
}
