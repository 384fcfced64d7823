package parser

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
)

// The library takes some microseconds for each node, which is several times what PostgreSQL takes to run a long list.
// So the plain items of IN, ARRAY and VALUES are read here, and put into the tree that the library makes of the rest.

// minBulkText is the length of the shortest Key in which lists are looked for.
const minBulkText = 1 << 10

// A run is some consecutive plain items of a list. The library reads only the item before them.
type run struct {
	// after is the location of that item's first cell, and the run is the text from start to end.
	after, start, end int
	rows              bool
	items             []*pg.Node
}

// A bulkReader finds the runs in a text.
type bulkReader struct {
	lexer
	kind tokenKind // of the current token
	runs []run
	// forms holds the kinds of the cells of the current list's items, and form those of the current item.
	forms map[string]bool
	form  []byte
	// brief is the text up to the offset copied. It leaves out each item that has no parameter and the form of an earlier one.
	brief  []byte
	copied int
	types  map[string]*pg.TypeName
}

// ParseBulk is Parse, and also returns the text without most items of its long lists.
// PostgreSQL finds the same columns and parameters in that, and the same errors but for those in the values left out.
func ParseBulk(shape *Shape) (trees []*pg.Node, brief []byte, err error) {
	if len(shape.Key) >= minBulkText && !shape.Several {
		r := &bulkReader{lexer: lexer{text: shape.Text, backslashes: shape.backslashes}, types: map[string]*pg.TypeName{}}
		r.findRuns()
		if r.runs != nil {
			if tree := r.parse(shape); tree != nil {
				return []*pg.Node{tree}, append(r.brief, r.text[r.copied:]...), nil
			}
		}
	}
	trees, err = Parse(shape)
	return trees, shape.Text, err
}

// parse returns nil unless the text is a statement in which each run has its place.
func (r *bulkReader) parse(shape *Shape) *pg.Node {
	text, runs := []byte(shape.parseable()), map[int32]run{}
	for _, run := range r.runs {
		for i := run.start; i < run.end; i++ {
			text[i] = ' '
		}
		runs[int32(run.after)] = run
	}
	statements, err := parse(string(text))
	if err != nil || len(statements) != 1 {
		return nil
	}
	completed := map[*[]*pg.Node][]*pg.Node{}
	find := func(list *[]*pg.Node, rows bool) {
		var all []*pg.Node
		for _, item := range *list {
			first := item
			if rows {
				first = item.GetList().Items[0]
			}
			all = append(all, item)
			if run, ok := runs[cellLocation(first)]; ok && run.rows == rows {
				all = append(all, run.items...)
				delete(runs, cellLocation(first))
			}
		}
		completed[list] = all
	}
	Walk(statements[0].Stmt, func(m proto.Message) bool {
		switch m := m.(type) {
		case *pg.A_Expr:
			if list := m.Rexpr.GetList(); list != nil && m.Kind == pg.A_Expr_Kind_AEXPR_IN {
				find(&list.Items, false)
			}
		case *pg.A_ArrayExpr:
			find(&m.Elements, false)
		case *pg.SelectStmt:
			find(&m.ValuesLists, true)
		}
		return true
	})
	if len(runs) > 0 {
		return nil
	}
	for list, all := range completed {
		*list = all
	}
	return statements[0].Stmt
}

func cellLocation(n *pg.Node) int32 {
	if cast := n.GetTypeCast(); cast != nil {
		n = cast.Arg
	}
	return max(n.GetAConst().GetLocation(), n.GetParamRef().GetLocation(), n.GetSetToDefault().GetLocation())
}

func (r *bulkReader) advance() { r.kind = r.next() }

func (r *bulkReader) is(symbol byte) bool { return r.kind == tokenSymbol && r.text[r.start] == symbol }

func (r *bulkReader) isWord(word string) bool {
	return r.kind == tokenWord && r.end-r.start == len(word) && bytes.EqualFold(r.token(), []byte(word))
}

func (r *bulkReader) findRuns() {
	for r.advance(); r.kind != tokenEnd; {
		values, in, array := r.isWord("values"), r.isWord("in"), r.isWord("array")
		r.advance()
		switch {
		case values && r.is('('):
			r.list(true)
		case in && r.is('('), array && r.is('['):
			r.advance()
			r.list(false)
		}
	}
}

// list reads the items from the current token on, up to the end of their list. It leaves out those that are not plain.
func (r *bulkReader) list(rows bool) {
	r.forms = map[string]bool{}
	var current run
	for end := 0; ; r.advance() {
		start, kind := r.lexer, r.kind
		switch item, location, itemEnd := r.item(rows); {
		case item == nil:
			r.lexer, r.kind = start, kind
			r.add(current)
			current = run{}
			r.skipItem()
		case current.after == 0:
			current, end = run{after: location, start: itemEnd, rows: rows}, itemEnd
		default:
			if r.forms[string(r.form)] && !slices.Contains(r.form, '$') {
				r.brief, r.copied = append(r.brief, r.text[r.copied:end]...), itemEnd
			} else {
				r.forms[string(r.form)] = true
			}
			current.items, current.end, end = append(current.items, item), itemEnd, itemEnd
		}
		if !r.is(',') {
			r.add(current)
			return
		}
	}
}

func (r *bulkReader) add(found run) {
	if found.items != nil {
		r.runs = append(r.runs, found)
	}
}

// skipItem moves to the comma or the bracket that ends an item. A row ends with its own parenthesis.
func (r *bulkReader) skipItem() {
	row := r.is('(')
	for depth := 0; r.kind != tokenEnd && (depth > 0 || !r.endsItem()); {
		switch {
		case r.is('('), r.is('['):
			depth++
		case r.is(')'), r.is(']'):
			depth--
		}
		r.advance()
		if row && depth == 0 {
			return
		}
	}
}

func (r *bulkReader) endsItem() bool { return r.is(',') || r.is(')') || r.is(']') }

// item reads a plain cell, or a row of them. It returns nil for anything else.
func (r *bulkReader) item(row bool) (item *pg.Node, location, end int) {
	r.form = r.form[:0]
	if !row {
		location = r.start
		item, end = r.cell()
		return item, location, end
	}
	var cells []*pg.Node
	for separator := byte('('); r.is(separator); separator = ',' {
		r.advance()
		cell, _ := r.cell()
		if cell == nil {
			return nil, 0, 0
		}
		cells = append(cells, cell)
	}
	if cells == nil || !r.is(')') {
		return nil, 0, 0
	}
	end = r.end
	r.advance()
	return pg.MakeListNode(cells), int(cellLocation(cells[0])), end
}

// cell reads a constant or a parameter, which may be cast to a type of one word, up to the end of an item.
func (r *bulkReader) cell() (cell *pg.Node, end int) {
	negative := r.is('-')
	cell, end = r.atom(), r.end
	r.advance()
	if cell != nil && !negative && cell.GetSetToDefault() == nil && r.is(':') && r.at(r.end) == ':' {
		location := int32(r.start)
		r.advance()
		r.advance()
		name := r.typeName()
		if name == nil {
			return nil, 0
		}
		r.form = append(append(append(r.form, ':'), r.token()...), ':')
		end = r.end
		cell = &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: cell, TypeName: name, Location: location}}}
		r.advance()
	}
	if !r.endsItem() {
		return nil, 0
	}
	return cell, end
}

// typeName returns what the library makes of the current token as a type, or nil. All casts to it share the result.
func (r *bulkReader) typeName() *pg.TypeName {
	name, known := r.types[string(r.token())]
	if !known && r.kind == tokenWord && len(r.types) < maxBulkTypes {
		cast, _ := ParseExpr("NULL::" + string(r.token())) // nil if it is no type
		name = cast.GetTypeCast().GetTypeName()
		r.types[string(r.token())] = name
	}
	return name
}

const maxBulkTypes = 100

func (r *bulkReader) atom() *pg.Node {
	constant, form := &pg.A_Const{Location: int32(r.start)}, byte(0)
	sign := ""
	if r.is('-') && isDigit(r.at(r.end)) {
		sign = "-"
		r.advance()
	}
	switch token := r.token(); {
	case r.kind == tokenNumber:
		if form = byte(numberKind(token)); form == byte(Integer) {
			n, _ := strconv.Atoi(sign + string(token))
			constant.Val = &pg.A_Const_Ival{Ival: &pg.Integer{Ival: int32(n)}}
		} else {
			constant.Val = &pg.A_Const_Fval{Fval: &pg.Float{Fval: sign + string(token)}}
		}
	case sign != "":
	case r.kind == tokenString && token[0] == '\'' && literalKind(r.kind, token) != 0 && utf8.Valid(token):
		value := string(token[1 : len(token)-1])
		if strings.Contains(value, "'") {
			if value = strings.ReplaceAll(value, "''", "'"); strings.ContainsAny(value, "\r\n") { // it may be in several parts
				return nil
			}
		}
		constant.Val, form = &pg.A_Const_Sval{Sval: &pg.String{Sval: value}}, byte(String)
	case r.kind == tokenParam:
		if n, err := strconv.ParseUint(string(token[1:]), 10, 16); err == nil {
			r.form = append(r.form, '$')
			return pg.MakeParamRefNode(int32(n), constant.Location)
		}
	case r.isWord("null"):
		constant.Isnull, form = true, '0'
	case r.isWord("true"), r.isWord("false"):
		constant.Val, form = &pg.A_Const_Boolval{Boolval: &pg.Boolean{Boolval: r.isWord("true")}}, 'b'
	case r.isWord("default"):
		r.form = append(r.form, 'd')
		return &pg.Node{Node: &pg.Node_SetToDefault{SetToDefault: &pg.SetToDefault{Location: constant.Location}}}
	}
	r.form = append(r.form, form)
	if form == 0 {
		return nil
	}
	return &pg.Node{Node: &pg.Node_AConst{AConst: constant}}
}
