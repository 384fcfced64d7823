package parser

import (
	"bytes"
	"strings"
)

// Redacted returns a statement's text as logs and views may show it: on one line, without its comments, with ? for
// each constant, and with one item for a list of constants or of equal rows. The text must be one that parses.
func (s *Shape) Redacted() string {
	r := redactor{lexer: lexer{text: s.Text, backslashes: s.backslashes}}
	for end := 0; !r.cut; end = r.end {
		kind := r.next()
		if kind == tokenEnd {
			break
		}
		r.spaced = r.spaced || r.start > end || kind == tokenComment
		if kind != tokenComment {
			r.add(kind)
		}
	}
	return strings.ToValidUTF8(string(r.out), "\uFFFD")
}

const (
	hidden = "?"
	more   = ", ..."
)

type redactor struct {
	lexer
	out    []byte
	spaced bool // a space is due before the next token
	// groups holds the open parentheses, and closed is where the group that was last closed starts in out.
	groups []group
	closed int

	previous string // the last token, if that was a keyword
	// bare is true in a statement that can have a word for a value, and setting once that has said SET.
	bare, setting bool
	cut           bool
}

// A group is a pair of parentheses. It starts at an offset of the output, and so does the group before it.
type group struct{ start, before int }

func (r *redactor) add(kind tokenKind) {
	token := r.token()
	var word string
	if kind == tokenWord {
		word = string(fold(new([12]byte), token))
	}
	if r.out == nil {
		r.bare = word == "set" || word == "alter" || word == "create"
	}
	r.setting = r.setting || word == "set"
	switch {
	case r.isConstant(kind, word):
		r.addConstant()
	case token[0] == ';':
	case token[0] == '(':
		r.write(token)
		r.groups = append(r.groups, group{len(r.out) - 1, r.closed})
	case token[0] == ')' && len(r.groups) > 0:
		r.write(token)
		r.closeGroup()
	case r.bare && (token[0] == '=' || r.setting && word == "to"): // as in SET app.token = abc
		r.write(token)
		r.out, r.cut = append(r.out, " ..."...), true
	default:
		r.write(token)
	}
	r.previous = word
}

func (r *redactor) isConstant(kind tokenKind, word string) bool {
	switch kind {
	case tokenSymbol, tokenQuotedName, tokenParam:
		return false
	case tokenWord: // 0xFF and 1_000 are words to the lexer
		return !isNameStart(r.token()[0]) || (word == "true" || word == "false") && r.previous != "is" && r.previous != "not"
	}
	return true
}

func (r *redactor) write(token []byte) {
	if r.spaced && r.out != nil {
		r.out = append(r.out, ' ')
	}
	r.out, r.spaced = append(r.out, token...), false
}

func (r *redactor) addConstant() {
	for _, list := range []string{hidden + ",", hidden + more + ","} {
		if before, continues := bytes.CutSuffix(r.out, []byte(list)); continues {
			r.out, r.spaced = append(r.out[:len(before)], hidden+more...), false
			return
		}
	}
	r.write([]byte(hidden))
}

// closeGroup drops a group that repeats the one before it in a list.
func (r *redactor) closeGroup() {
	g := r.groups[len(r.groups)-1]
	r.groups, r.closed = r.groups[:len(r.groups)-1], g.start
	between, repeats := bytes.CutPrefix(r.out[g.before:g.start], r.out[g.start:])
	if between = bytes.TrimSpace(between); repeats && (string(between) == "," || string(between) == more+",") {
		r.out, r.closed = append(r.out[:g.before+len(r.out)-g.start], more...), g.before
	}
}
