package parser

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
)

func scan(t testing.TB, text string) *Shape {
	t.Helper()
	var shape Shape
	if err := shape.Scan([]byte(text), true); err != nil {
		t.Fatal(err)
	}
	return &shape
}

func TestShapesAreEqualOnlyWhereTreesAreAlike(t *testing.T) {
	for _, test := range []struct {
		a, b  string
		equal bool
	}{
		{"SELECT 1, 'a'", "SELECT 2147483647, $x$b'$x$", true},
		{"SELECT /* one */ 1.5", "SELECT -- other\n 1e9", false}, // the comments end differently
		{"SELECT /* one */ 1.5", "SELECT /* /* two */ */ 1e9", true},
		{"SELECT 'a'\n'b'", `SELECT E'\''`, true},
		{"SELECT 1", "SELECT 2147483649", false},
		{"SELECT -2147483648", "SELECT -2147483649", false},
		{"SELECT 1", "SELECT 1.0", false},
		{"SELECT t1", "SELECT t2", false},
		{`SELECT "1"`, `SELECT "2"`, false},
		{"SELECT $1", "SELECT $2", false},
		{"SELECT B'1'", "SELECT B'10'", false},
		{"SELECT 'now'", "SELECT 'then'", false},
	} {
		if equal := slices.Equal(scan(t, test.a).Key, scan(t, test.b).Key); equal != test.equal {
			t.Errorf("%q and %q: equal is %t", test.a, test.b, equal)
		}
	}
}

func TestScanDoesNotAllocate(t *testing.T) {
	text := []byte("SELECT abalance, CASE WHEN a THEN 'x' END FROM pgbench_accounts WHERE (aid = 12345);")
	shape := scan(t, string(text))
	if allocations := testing.AllocsPerRun(100, func() { _ = shape.Scan(text, true) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestDepthIsBounded(t *testing.T) {
	for _, test := range []struct{ head, repeated, tail string }{
		{"SELECT 1", "+1", ""},
		{"SELECT ", "- ", "1"},
		{"SELECT ", "NOT ", "true"},
		{"SELECT 1", "::int", ""},
		{"SELECT 1", "+t.and", ""},
		{"SELECT 1", "+f(1, 2)", ""},
		{"SELECT 1", "+CASE WHEN a OR b THEN 1 END", ""},
		{"SELECT 1", " BETWEEN 1 AND 2 ISNULL", ""},
		{"SELECT 1, 2", " UNION SELECT 1 AS case, 2", ""},
		{"SELECT FROM t", " JOIN t ON a AND b", ""},
	} {
		var shape Shape
		if shape.Scan([]byte(test.head+strings.Repeat(test.repeated, 50000)+test.tail), true) == nil {
			t.Errorf("50,000 times %q passed", test.repeated)
		}
		// Whatever passes must be safe to parse and to write again.
		n := MaxDepth
		for ; shape.Scan([]byte(test.head+strings.Repeat(test.repeated, n)+test.tail), true) != nil; n = n * 9 / 10 {
			continue
		}
		if trees, err := Parse(&shape); err != nil || n < 500 {
			t.Errorf("%d times %q: %v", n, test.repeated, err)
		} else if _, err := Deparse(trees[0]); err != nil {
			t.Errorf("%d times %q: %v", n, test.repeated, err)
		}
	}
	scan(t, "SELECT 1 WHERE a = 0"+strings.Repeat(" OR a = 1 AND b IN (1, 2)", 50000)) // wide is not deep
}

func TestInner(t *testing.T) {
	for _, prefix := range []string{
		"EXPLAIN ", "explain analyze verbose ", "/* ( */ EXPLAIN (ROUTING, FORMAT json) ",
		`DECLARE "for" NO SCROLL CURSOR WITH HOLD FOR `, "PREPARE p (numeric(3, 1)) AS ",
	} {
		for _, inner := range []string{"SELECT 1", "(SELECT 1) UNION (SELECT 2)"} {
			if got := scan(t, prefix+inner).Inner(); got != len(prefix) {
				t.Errorf("%q: got %d, want %d", prefix+inner, got, len(prefix))
			}
		}
	}
}

func TestDepthIsBoundedWhateverStringsMean(t *testing.T) {
	var shape Shape
	if err := shape.Scan([]byte(`SELECT N'\'`+strings.Repeat("+1", 200000)+` --'`), false); err != nil {
		t.Fatal(err)
	}
	if _, err := Parse(&shape); !errors.Is(err, errTooDeep) {
		t.Errorf("got %v", err)
	}
}

func TestDeparseRefusesADeepTree(t *testing.T) {
	expr := pg.MakeAConstIntNode(1, nowhere)
	for range 200000 {
		expr = pg.MakeAExprNode(pg.A_Expr_Kind_AEXPR_OP, Names("-"), nil, expr, nowhere)
	}
	if _, err := Deparse(Select(&pg.SelectStmt{TargetList: []*pg.Node{Item("", expr)}})); !errors.Is(err, errTooDeep) {
		t.Errorf("got %v", err)
	}
}

// FuzzShape holds the scanner to PostgreSQL's own lexer and parser.
func FuzzShape(f *testing.F) {
	for _, seed := range []string{
		"SELECT 1, .5, 1.e3, 'a''b', E'\\'', $$x$$, $a$ $$ $a$, U&'\\0041', x'1f', n'a', a$1, $1, 1_000, 0x1F, 1_0.5, 1.5_0e1",
		"SELECT 'a' -- '\n 'b' /* ' /* ' */ */, \"'\"\"\", 1-1--1\n+/*1*/1; SELECT e'a'\n'\\''",
		"SELECT CASE WHEN a BETWEEN 1 AND 2 THEN t.end ELSE (x[1:2]).y END::int[] FROM t JOIN u ON NOT a OR b UNION TABLE v;;",
		`SELECT U&"d!0061" UESCAPE '!', E'\\é\\t\\x41', 'now', 2147483648, b'01' || $é$'$é$; ; -- end`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var shape Shape
		if strings.ContainsRune(text, 0) || shape.Scan([]byte(text), true) != nil {
			return
		}
		harmless := shape.parseable()
		if len(harmless) != len(text) {
			t.Fatalf("%q became %q", text, harmless)
		}
		statements, err := parse(text)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		if trees, err := Parse(&shape); err != nil || len(trees) != len(statements) {
			t.Fatalf("%q became %q: %v", text, harmless, err)
		}
		if len(statements) > 1 && !shape.Several {
			t.Fatalf("%q was taken for one statement", text)
		}
		for _, s := range statements {
			const messagesPerLevel, slack = 4, 40 // LIKE's ESCAPE, for one, adds a call beneath the operator
			if deeperThan(s.Stmt, messagesPerLevel*shape.gauge.depth+slack) {
				t.Fatalf("%q is much deeper than %d", text, shape.gauge.depth)
			}
		}
		sameLiterals(t, &shape)
	})
}

// sameLiterals requires each lifted literal to be one of the real lexer's, with the same value, and each plain string to be lifted.
func sameLiterals(t *testing.T, shape *Shape) {
	tokens, _ := pg.Scan(string(shape.Text)) // it has parsed
	for i, literal := range shape.Literals {
		if !slices.ContainsFunc(tokens.Tokens, func(token *pg.ScanToken) bool {
			return token.Start == literal.start && token.End == literal.end && (token.Token == pg.Token_SCONST) == (literal.Kind == String)
		}) {
			t.Fatalf("%q is no literal of %q", shape.Source(i), shape.Text)
		}
		if value, known := shape.Value(i); known && literal.Kind == String {
			if constant, err := ParseExpr(string(shape.Source(i))); err != nil || StringConstant(constant) != string(value) {
				t.Fatalf("%q was read as %q", shape.Source(i), value)
			}
		}
	}
	for _, token := range tokens.Tokens {
		national := token.Start > 0 && shape.Text[token.Start-1]|0x20 == 'n'
		if token.Token == pg.Token_SCONST && !national && !shape.ReadsClock &&
			!slices.ContainsFunc(shape.Literals, func(literal Literal) bool { return literal.start == token.Start }) {
			t.Fatalf("the string at %d of %q was missed", token.Start, shape.Text)
		}
	}
}
