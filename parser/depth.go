package parser

import (
	"fmt"

	"github.com/jackc/pgerrcode"
	"google.golang.org/protobuf/proto"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// MaxDepth bounds how deep a statement's tree may be. The parser recurses on the C stack,
// and a tree some ten times deeper would kill the process.
const MaxDepth = 4000

// maxOwnDepth bounds what the library is given, which the router's own parentheses make deeper than what a client wrote.
const maxOwnDepth = 4 * MaxDepth

var errTooDeep = sqlerr.New(pgerrcode.StatementTooComplex, fmt.Sprintf("statement is nested more than %d levels deep", MaxDepth),
	"Shorten its chains of operators, joins or set operations, or pass the values as an array.")

// textDepth bounds the depth of a text's tree, if its strings are standard ones.
func textDepth(text string) int {
	if len(text) <= MaxDepth { // no byte adds more than nestingCost
		return nestingCost * len(text)
	}
	var s Shape
	s.scan([]byte(text), true, maxOwnDepth)
	return s.gauge.depth
}

// deeperThan reports whether messages are nested more than depth deep in m. Each level of an expression takes two.
func deeperThan(m proto.Message, depth int) (deeper bool) {
	Walk(m, func(inner proto.Message) bool {
		deeper = deeper || depth == 0 || inner != m && deeperThan(inner, depth-1)
		return inner == m && !deeper
	})
	return deeper
}

// nestingCost is the depth that a pair of parentheses can add: a subquery, its list and its item.
const nestingCost = 3

// A depthGauge bounds the depth of a statement's tree from its tokens alone.
// Each word and symbol may add a level, until a separator such as a comma starts a sibling.
type depthGauge struct {
	levels []nesting // one for the statement, and one for each open parenthesis, bracket or CASE
	depth  int
}

type nesting struct {
	isCase   bool
	betweens int // BETWEENs that await their AND, which separates nothing
	chain    int // set operations and joins, which nest across separators
	run      int // tokens since the last separator
	child    int // the deepest nesting closed since the last separator
	deepest  int // the deepest of the items before that separator
}

func (n *nesting) depth() int { return n.chain + max(n.deepest, n.run+n.child) }

func (g *depthGauge) reset() {
	g.levels, g.depth = append(g.levels[:0], nesting{}), 0
}

func (g *depthGauge) top() *nesting { return &g.levels[len(g.levels)-1] }

func (g *depthGauge) symbol(c byte) {
	switch c {
	case '(', '[':
		g.open(false)
	case ')', ']':
		for g.top().isCase { // CASE as a column label has no END
			g.close()
		}
		g.close()
	case ',':
		g.separate()
	default:
		g.top().run++
	}
}

// word counts a word, which is in lower case if it may be a keyword.
func (g *depthGauge) word(word []byte) {
	top := g.top()
	switch string(word) {
	case "case":
		g.open(true)
	case "end":
		if top.isCase {
			g.close()
		}
	case "between":
		top.betweens++
		top.run++
	case "and":
		if top.betweens > 0 {
			top.betweens--
		} else {
			g.separate()
		}
	case "or", "when":
		g.separate()
	case "union", "intersect", "except", "join":
		for g.top().isCase {
			g.close()
		}
		g.separate()
		g.top().chain++
	default:
		top.run++
	}
}

func (g *depthGauge) separate() {
	top := g.top()
	top.deepest, top.run, top.child = max(top.deepest, top.run+top.child), 0, 0
}

func (g *depthGauge) open(isCase bool) {
	g.levels = append(g.levels, nesting{isCase: isCase})
	g.depth = max(g.depth, nestingCost*len(g.levels))
}

func (g *depthGauge) close() {
	if len(g.levels) == 1 {
		return
	}
	closed := g.top().depth() + nestingCost
	g.levels = g.levels[:len(g.levels)-1]
	g.top().child = max(g.top().child, closed)
}

// endStatement closes whatever is open, and starts afresh for a further statement.
func (g *depthGauge) endStatement() {
	for len(g.levels) > 1 {
		g.close()
	}
	g.depth = max(g.depth, g.top().depth())
	*g.top() = nesting{}
}
