package compiler

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
)

// copyOptions is what a COPY's options say. Nothing here checks them: PostgreSQL does, before any data is read by them.
type copyOptions struct {
	list   []copyOption
	format copydata.Format
	// encoding is PostgreSQL's own name for the one that they name.
	encoding string
}

type copyOption struct {
	name string
	// source is its argument as SQL, and value what a word, a string or a number stands for. Both are in the client's encoding.
	source, value string
	columns       []string
}

func (c *compilation) copyOptions(s *pg.CopyStmt) (*copyOptions, error) {
	o := &copyOptions{}
	for _, n := range s.Options {
		option, err := c.copyOption(n.GetDefElem())
		if err != nil {
			return nil, err
		}
		o.list = append(o.list, option)
	}
	o.readFormat()
	if named := o.find("encoding"); named != nil {
		sql := "SELECT pg_catalog.pg_encoding_to_char(pg_catalog.pg_char_to_encoding(" + quote.Literal(named.value) + "))"
		row, err := c.Home.Probe([]byte(sql), nil)
		if err != nil {
			return nil, err
		}
		o.encoding = string(row[0])
	}
	return o, nil
}

func (c *compilation) copyOption(element *pg.DefElem) (o copyOption, err error) {
	o.name = element.Defname
	switch arg := element.Arg.GetNode().(type) {
	case *pg.Node_AStar:
		o.source = "*"
	case *pg.Node_List:
		o.columns = parser.Strings(arg.List.Items)
		o.source = "(" + identifiers(o.columns) + ")"
	case *pg.Node_Boolean:
		o.value = strconv.FormatBool(arg.Boolean.Boolval)
		o.source = o.value
	case *pg.Node_Integer:
		o.value = strconv.Itoa(int(arg.Integer.Ival))
		o.source = o.value
	case *pg.Node_Float:
		o.value, o.source = arg.Float.Fval, arg.Float.Fval
	case *pg.Node_String_:
		o.value, o.source = arg.String_.Sval, quote.Literal(arg.String_.Sval)
		if i, ok := c.Shape.OptionLiteral(int(element.Location)); ok {
			o.source = string(c.Shape.Source(i))
			o.value, err = c.literal(i)
		}
	}
	return o, err
}

// literal returns what a string in the client's text stands for, in its encoding. The tree does not hold that for every string.
func (c *compilation) literal(i int) (string, error) {
	if value, ok := c.Shape.Value(i); ok {
		return c.Shape.Charset.Lossy(string(value)), nil
	}
	row, err := c.Home.Probe(slices.Concat([]byte("SELECT "), c.Shape.Source(i)), nil)
	if err != nil {
		return "", err
	}
	return string(row[0]), nil
}

func (o *copyOptions) readFormat() {
	f := &o.format
	*f = copydata.NewFormat(map[string]copydata.Kind{"csv": copydata.CSV, "binary": copydata.Binary}[o.value("format")])
	character := func(name string, otherwise byte) byte {
		if value := o.value(name); value != "" {
			return value[0]
		}
		return otherwise
	}
	f.Delimiter, f.Quote = character("delimiter", f.Delimiter), character("quote", f.Quote)
	f.Escape = character("escape", f.Quote)
	if null := o.find("null"); null != nil {
		f.Null = []byte(null.value)
	}
	if marker := o.find("default"); marker != nil {
		f.Default = []byte(marker.value)
	}
	f.Header = o.find("header") != nil && !slices.Contains([]string{"false", "off", "0"}, strings.ToLower(o.value("header")))
}

func (o *copyOptions) find(name string) *copyOption {
	if i := slices.IndexFunc(o.list, func(option copyOption) bool { return option.name == name }); i >= 0 {
		return &o.list[i]
	}
	return nil
}

func (o *copyOptions) value(name string) string {
	if option := o.find(name); option != nil {
		return option.value
	}
	return ""
}

// all reports whether an option is given for *, and names whether it lists a column.
func (o *copyOptions) all(name string) bool { return o.find(name) != nil && o.find(name).source == "*" }

func (o *copyOptions) names(name, column string) bool {
	return o.find(name) != nil && slices.Contains(o.find(name).columns, column)
}

// sql writes the options as a clause. If star is not nil, * is narrowed to those columns.
func (o *copyOptions) sql(star []string) string {
	if o.list == nil {
		return ""
	}
	parts := make([]string, len(o.list))
	for i, option := range o.list {
		if option.source == "*" && star != nil {
			option.source = "(" + identifiers(star) + ")"
		}
		parts[i] = quote.Ident(option.name) + " " + option.source
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
