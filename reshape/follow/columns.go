package follow

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/carry"
	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/reshape/plan"
	"github.com/pgshunt/pgshunt/reshape/sequence"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A columnEdit is a change of one relation's columns on one site.
type columnEdit struct {
	*follower
	move *relation
	site *participant
	want map[string]definition.ColumnDetail

	commands  []string
	lent      []definition.ID // the sequences that fill new columns here
	fromFirst []string        // the columns whose values come from the first copy
	converts  bool
}

// alterColumns touches only the columns that the statement did. So it never drops one that differs for another reason.
func (f *follower) alterColumns(ctx context.Context, s *participant, o *definition.Object, c definition.Change) error {
	touched, dropped := c.Touched(definition.ColumnMember), c.Dropped(definition.ColumnMember)
	if len(touched)+len(dropped) == 0 {
		return nil
	}
	sub, _ := plan.SubjectOf(o)
	e := &columnEdit{follower: f, move: f.relation(f.plan.MoveOf(sub)), site: s}
	var err error
	if e.want, err = f.home.Columns(ctx, o.ID); err != nil {
		return err
	}
	if o.Form == definition.Table {
		if err := e.alterRows(ctx, c, touched, dropped); err != nil {
			return err
		}
	}
	have, err := s.Columns(ctx, o.ID)
	if err != nil {
		return err
	}
	for _, m := range touched {
		column, ok := have[m.Name]
		if !ok {
			continue // verifying reports it
		}
		for _, command := range column.Become(e.want[m.Name]) {
			if err := e.alter(ctx, command.Only, command.SQL); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *columnEdit) alter(ctx context.Context, only bool, commands ...string) error {
	if commands == nil {
		return nil
	}
	e.move.columnsChanged = true
	table := e.move.ID().SQL()
	if only {
		table = "ONLY " + table
	}
	return e.site.Write(ctx, "ALTER TABLE "+table+" "+strings.Join(commands, ", "))
}

// alterRows drops, converts and adds columns in one statement, as home did: each USING sees the old row.
func (e *columnEdit) alterRows(ctx context.Context, c definition.Change, touched, dropped []definition.Member) error {
	have, err := e.site.Columns(ctx, e.move.ID())
	if err != nil {
		return err
	}
	for _, m := range dropped {
		command := "DROP COLUMN IF EXISTS " + quote.Ident(m.Name)
		if e.Cascade {
			command += " CASCADE"
		}
		e.commands = append(e.commands, command)
	}
	for _, m := range touched {
		switch column, present := have[m.Name]; {
		case present && column.Inherited: // its parent's change has reached it
			e.move.columnsChanged = true
			e.move.keyConverted = e.move.keyConverted || m.Name == e.move.To.Key && e.Counts
		case c.Before.Counterpart(m) == nil:
			err = e.add(ctx, e.want[m.Name])
		case present:
			err = e.retype(ctx, column)
		}
		if err != nil {
			return err
		}
	}
	if err := e.alter(ctx, false, e.commands...); err != nil {
		return err
	}
	for _, id := range e.lent {
		if err := e.passSequence(ctx, id, link.Home); err != nil {
			return err
		}
	}
	if e.fromFirst != nil {
		if err := e.takeValuesFromFirst(ctx); err != nil {
			return err
		}
	}
	if (e.converts || e.fromFirst != nil) && e.isFurtherCopy() {
		return e.compareWithFirst(ctx)
	}
	return nil
}

func (e *columnEdit) retype(ctx context.Context, have definition.ColumnDetail) error {
	var using string
	if subject := e.subject(); subject != nil && subject.Table == e.move.Name {
		using = e.Using[have.Name].SQL
	}
	commands := have.Retype(e.want[have.Name], using)
	e.commands, e.converts = append(e.commands, commands...), e.converts || using != ""
	e.move.keyConverted = e.move.keyConverted || commands != nil && have.Name == e.move.To.Key
	if commands == nil || have.Identity == "" {
		return nil
	}
	// Home is counting for now. This retired copy's last value may not fit the new type.
	return e.site.Write(ctx, "ALTER SEQUENCE "+have.Sequences[0].SQL()+" RESTART")
}

// isFurtherCopy reports whether the site has a copy of the table other than the first.
func (e *columnEdit) isFurtherCopy() bool {
	return e.move.To.Distribution == 0 && e.site != e.move.sites[0]
}

// add gives existing rows what they would get in one database: one value for all, or else one each that all copies share.
func (e *columnEdit) add(ctx context.Context, column definition.ColumnDetail) (err error) {
	var fill string
	switch {
	case column.Generated != "":
		columns := e.move.Definition().PartsOf(definition.Column)
		i := slices.IndexFunc(columns, func(p definition.Part) bool { return p.Name == column.Name })
		e.commands = append(e.commands, "ADD COLUMN "+columns[i].Definition)
		return nil
	case column.Volatile && e.isFurtherCopy():
		fill, e.fromFirst = "DEFAULT NULL", append(e.fromFirst, column.Name)
	case column.Identity != "":
		fill, err = e.continueIdentity(ctx, column)
	case column.Volatile:
		fill, err = "DEFAULT ("+column.Initial+")", e.lendSequences(ctx, column)
	case column.Initial != "":
		fill, err = e.constantDefault(ctx, column)
	}
	e.commands = append(e.commands, column.Add(fill))
	return err
}

// constantDefault evaluates a default once, at home.
func (e *columnEdit) constantDefault(ctx context.Context, column definition.ColumnDetail) (string, error) {
	if clause, ok := e.constants[column.Name]; ok {
		return clause, nil
	}
	value, err := link.Value[*string](ctx, e.home.Link,
		fmt.Sprintf("SELECT to_jsonb(shunt.exact_text((%s)::%s))", column.Initial, column.Type))
	clause := "DEFAULT NULL"
	if value != nil {
		clause = "DEFAULT " + quote.Literal(*value)
	}
	e.constants[column.Name] = clause
	return clause, err
}

func (e *columnEdit) lendSequences(ctx context.Context, column definition.ColumnDetail) error {
	what := fmt.Sprintf("the default of column %q", column.Name)
	if err := e.checkExpression(ctx, e.move.Move, what, column.Initial, column.Sequences...); err != nil {
		return err
	}
	for _, id := range column.Sequences {
		if err := e.passSequence(ctx, id, e.site.Name); err != nil {
			return err
		}
	}
	e.lent = append(e.lent, column.Sequences...)
	return nil
}

// continueIdentity returns a clause that numbers the site's rows from where the last site left off.
func (e *columnEdit) continueIdentity(ctx context.Context, column definition.ColumnDetail) (string, error) {
	id := column.Sequences[0]
	n, err := sequence.Lock(ctx, e.home.Link, id)
	if n.Called {
		n.Last += n.Step
	}
	options := fmt.Sprintf("%s RESTART WITH %d", e.home.Get(id).Range, n.Last)
	if n.Cycles {
		options += " CYCLE"
	}
	e.counting[id], e.lent = e.site.Name, append(e.lent, id)
	return column.IdentityClause(options), err
}

// valuesPerFetch bounds the memory that borrowValues takes.
const valuesPerFetch = 2000

// takeValuesFromFirst gives new columns the values that the first copy has made up, matching the rows by primary key.
func (e *columnEdit) takeValuesFromFirst(ctx context.Context) error {
	var texts, match, set []string
	for _, name := range slices.Sorted(maps.Keys(e.want)) {
		column, list := e.want[name], &match
		if slices.Contains(e.fromFirst, name) {
			list = &set
		} else if !column.PrimaryKey {
			continue
		}
		*list = append(*list, fmt.Sprintf("%s = (\"pgshunt row\" ->> %d)::%s", quote.Ident(name), len(texts), column.Type))
		texts = append(texts, "shunt.exact_text("+quote.Ident(name)+")")
	}
	var update string
	if match != nil {
		update = fmt.Sprintf(`UPDATE %s SET %s FROM jsonb_array_elements($1) "pgshunt rows" ("pgshunt row") WHERE %s`,
			e.move.ID().SQL(), strings.Join(set, ", "), strings.Join(match, " AND "))
	}
	return e.copyValues(ctx, texts, update)
}

// copyValues feeds the first copy's rows to an UPDATE, as arrays of texts. Without one, there must be no rows.
func (e *columnEdit) copyValues(ctx context.Context, texts []string, update string) error {
	first := e.move.sites[0]
	err := first.Script(ctx, fmt.Sprintf(`DECLARE "pgshunt values" NO SCROLL CURSOR FOR SELECT to_jsonb(ARRAY[%s]) FROM %s`,
		strings.Join(texts, ", "), e.move.ID().SQL()))
	for err == nil {
		var rows []json.RawMessage
		if rows, err = link.Values[json.RawMessage](ctx, first.Link,
			fmt.Sprintf(`FETCH %d FROM "pgshunt values"`, valuesPerFetch)); err != nil {
			break
		}
		switch {
		case rows == nil:
			return first.Script(ctx, `CLOSE "pgshunt values"`)
		case update == "":
			return sqlerr.Unsupported(
				fmt.Sprintf("the copies of %s cannot be given the same values for column %q, since it has rows and no primary key",
					e.move.Name, e.fromFirst[0]),
				"Add a primary key on its existing columns first, or keep it on one target while the column is added.")
		}
		err = e.site.Exec(ctx, update, query.JSON(rows))
	}
	return err
}

// compareWithFirst refuses a change that has given the copies different values.
func (e *columnEdit) compareWithFirst(ctx context.Context) error {
	same, err := carry.SameRows(ctx, e.move.Name, e.move.sites[0].Link, e.site.Link)
	if err != nil || same {
		return err
	}
	return sqlerr.Unsupported(fmt.Sprintf("the copies of %s would differ after this statement", e.move.Name),
		"Give a default or a USING clause that depends only on the row, and set other values with UPDATE.")
}

// checkDistributionKeys refuses a conversion that has changed keys so that rows belong on other targets.
func (f *follower) checkDistributionKeys(ctx context.Context) error {
	for _, m := range f.tables() {
		if !m.keyConverted {
			continue
		}
		d, err := f.plan.Layout.Distribution(m.To.Distribution)
		if err != nil {
			return err
		}
		for _, s := range m.sites {
			misplaced, err := s.FindMisplaced(ctx, m.Name, m.To.Key, d, f.plan.Layout.Targets[s.Name])
			if err != nil {
				return err
			}
			if misplaced.Count > 0 {
				return sqlerr.Unsupported(
					fmt.Sprintf("converting %q, the distribution key of %s, would leave rows on the wrong targets", m.To.Key, m.Name),
					"Keep its values as they are, or distribute a new table and copy the rows into it.")
			}
		}
	}
	return nil
}
