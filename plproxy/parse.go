package plproxy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Body is what a function's text says.
type Body struct {
	// Connects is true if Place gives a connection string, and false if it gives the name of a cluster.
	Connects bool
	Place    Place
	Run      Run
	// Number is the partition of RunNumber, and Hash the query of RunHash.
	Number int
	Hash   *Query
	// Split holds the positions of the arrays that are divided among the partitions.
	Split  []int
	Target string
	Select *Query
}

// A Place is a string, or else a query that gives one.
type Place struct {
	Constant string
	Query    *Query
}

// A Run is a form of RUN ON.
type Run uint8

// The forms of RUN ON.
const (
	RunAny Run = iota
	RunAll
	RunNumber
	RunHash
)

// A Query is SQL that refers to the function's arguments. That of a Place or a hash is a function call, or else one name.
type Query struct {
	// Parts holds the text around the references, and Arguments the position of the argument that each refers to.
	Parts     []string
	Arguments []int
	IsCall    bool
}

// SQL returns the query with each reference written by refer.
func (q *Query) SQL(refer func(argument int) string) string {
	var sql strings.Builder
	for i, argument := range q.Arguments {
		sql.WriteString(q.Parts[i] + refer(argument))
	}
	return sql.String() + q.Parts[len(q.Arguments)]
}

// A SyntaxError is a fault at one place of a body.
type SyntaxError struct {
	Message string
	// Line and Position count from one, the latter in characters.
	Line, Position int
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// A bodyParser keeps its first error, and then finds the end of the text.
type bodyParser struct {
	lexer
	Body
	arguments []Argument
	seen      map[string]bool
	err       *SyntaxError
}

// Parse reads the body of a function that has the given input arguments.
func Parse(text string, arguments []Argument) (Body, *SyntaxError) {
	p := &bodyParser{lexer: lexer{text: text}, arguments: arguments, seen: map[string]bool{}}
	for t := p.next(); t.kind != tokenEnd; t = p.next() {
		p.statement(t)
	}
	switch {
	case p.seen["CONNECT"] && (p.seen["CLUSTER"] || p.seen["RUN"]):
		p.fail("CONNECT cannot be used with CLUSTER or RUN")
	case !p.seen["CONNECT"] && !p.seen["CLUSTER"]:
		p.fail("a CLUSTER or CONNECT statement is missing")
	case p.seen["TARGET"] && p.seen["SELECT"]:
		p.fail("TARGET cannot be used with SELECT")
	}
	return p.Body, p.err
}

func (p *bodyParser) fail(message string) {
	if before := p.text[:p.start]; p.err == nil {
		p.err = &SyntaxError{message, 1 + strings.Count(before, "\n"), 1 + utf8.RuneCountInString(before)}
	}
	p.end = len(p.text)
}

func (p *bodyParser) unexpected(t token, wanted string) {
	if t.kind == tokenEnd {
		p.fail("syntax error at the end of the body: expected " + wanted)
	} else { // a string may hold a password
		p.fail(fmt.Sprintf("syntax error at or near %q: expected %s", strings.SplitAfter(p.text[p.start:p.end], "'")[0], wanted))
	}
}

func (p *bodyParser) expect(text string) {
	if t := p.next(); !t.is(text) {
		p.unexpected(t, strconv.Quote(text))
	}
}

var (
	verbs    = []string{"CONNECT", "CLUSTER", "RUN", "SPLIT", "TARGET", "SELECT"}
	keywords = slices.Concat(verbs, []string{"ON", "ALL", "ANY"})
)

func isName(t token) bool { return t.kind == tokenName && !slices.ContainsFunc(keywords, t.is) }

func (p *bodyParser) statement(first token) {
	i := slices.IndexFunc(verbs, first.is)
	if i < 0 {
		p.unexpected(first, "one of "+strings.Join(verbs, ", "))
		return
	}
	verb := verbs[i]
	if p.seen[verb] {
		p.fail("only one " + verb + " statement is allowed")
	}
	p.seen[verb] = true
	switch verb {
	case "CONNECT", "CLUSTER":
		p.Connects = verb == "CONNECT"
		p.place()
	case "RUN":
		p.expect("ON")
		p.run()
	case "SPLIT":
		p.split()
	case "TARGET":
		t := p.next()
		p.Target = t.text
		if !isName(t) {
			p.unexpected(t, "a function's name")
		}
		p.expect(";")
	default:
		p.Select = p.sql(first.text)
	}
}

func (p *bodyParser) place() {
	switch t := p.next(); {
	case t.kind == tokenString:
		p.Place.Constant = t.text
		p.expect(";")
	case t.kind == tokenCall, p.Connects && isName(t):
		p.Place.Query = p.expression(t)
	case p.Connects:
		p.unexpected(t, "a string, a function call or an argument")
	default:
		p.unexpected(t, "a string or a function call")
	}
}

func (p *bodyParser) run() {
	switch t := p.next(); {
	case t.kind == tokenCall, isName(t):
		p.Run, p.Hash = RunHash, p.expression(t)
		return
	case t.kind == tokenNumber:
		p.Run = RunNumber
		p.Number, _ = strconv.Atoi(t.text) // one that overflows becomes the largest, which no cluster has
	case t.is("ALL"):
		p.Run = RunAll
	case !t.is("ANY"):
		p.unexpected(t, "ALL, ANY, a number, an argument or a function call")
	}
	p.expect(";")
}

func (p *bodyParser) split() {
	t := p.next()
	if t.is("ALL") {
		for i, argument := range p.arguments {
			if argument.Element != nil {
				p.Split = append(p.Split, i)
			}
		}
		p.expect(";")
		return
	}
	for ; isName(t); t = p.next() {
		switch i := p.argument(t.text); {
		case i < 0:
			p.fail("there is no argument " + t.text)
		case slices.Contains(p.Split, i):
			p.fail("SPLIT names " + t.text + " more than once")
		case p.arguments[i].Element == nil:
			p.fail("SPLIT names " + t.text + ", which is not an array")
		default:
			p.Split = append(p.Split, i)
		}
		if t = p.next(); t.is(";") {
			return
		} else if !t.is(",") {
			p.unexpected(t, `"," or ";"`)
		}
	}
	p.unexpected(t, "an array argument")
}

// argument returns the position of the argument that a name or $n means, or -1.
func (p *bodyParser) argument(name string) int {
	if name[0] != '$' {
		return slices.IndexFunc(p.arguments, func(a Argument) bool { return equalFold(a.Name, name) })
	}
	n, _ := strconv.Atoi(name[1:])
	if n < 1 || n > len(p.arguments) {
		p.fail("there is no argument " + name)
		return -1
	}
	return n - 1
}

// sql reads SQL to the end of its statement.
func (p *bodyParser) sql(start string) *Query {
	q, part := &Query{}, []byte(start)
	for read := 0; ; read++ {
		t, argument := p.nextInSQL(), -1
		if t.kind == tokenName {
			argument = p.argument(t.text)
		}
		switch {
		case argument >= 0:
			q.Parts, q.Arguments, part = append(q.Parts, string(part)), append(q.Arguments, argument), nil
			continue
		case t.kind == tokenName, t.kind == tokenSQL:
			part = append(part, t.text...)
			continue
		case read == 0:
			p.unexpected(t, "SQL")
		case !t.is(";"):
			p.unexpected(t, `";"`)
		}
		q.Parts = append(q.Parts, strings.TrimRight(string(part), " "))
		return q
	}
}
