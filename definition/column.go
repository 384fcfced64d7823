package definition

import (
	"context"
	"fmt"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/quote"
)

// A ColumnDetail is a column's definition in pieces, as SQL.
type ColumnDetail struct {
	Name, Type, Collate string
	Default, Generated  string
	Identity            string // ALWAYS or BY DEFAULT
	NotNull, PrimaryKey bool
	Inherited           bool
	// Initial is what existing rows get when it is added: its default, or else its domain's.
	Initial string
	// Volatile is true if each row may get another value, and Sequences holds those that give it values.
	Volatile  bool
	Sequences []ID
}

// Columns reads a relation's columns, by name.
func (c *Catalog) Columns(ctx context.Context, relation ID) (map[string]ColumnDetail, error) {
	columns, err := link.Value[[]ColumnDetail](ctx, c.Link, "SELECT shunt.columns(shunt.find_relation($1, $2))",
		relation.Schema, relation.Name)
	byName := make(map[string]ColumnDetail, len(columns))
	for _, column := range columns {
		byName[column.Name] = column
	}
	return byName, err
}

// Add returns the subcommand that adds the column, without its constraints. fill is a clause that gives existing rows values.
func (c ColumnDetail) Add(fill string) string {
	return fmt.Sprintf("ADD COLUMN %s %s%s %s", quote.Ident(c.Name), c.Type, c.Collate, fill)
}

// IdentityClause returns the clause that makes it an identity column, with further options of its sequence.
func (c ColumnDetail) IdentityClause(options string) string {
	return fmt.Sprintf("GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)", c.Identity, c.Sequences[0].SQL(), options)
}

// Retype returns the subcommands that give a column want's type. using may be empty.
func (c ColumnDetail) Retype(want ColumnDetail, using string) (commands []string) {
	if c.Type == want.Type && c.Collate == want.Collate && using == "" {
		return nil
	}
	if c.Default != "" && c.Default != want.Default { // it might not convert
		commands = append(commands, c.alter("DROP DEFAULT"))
	}
	if c.Identity != "" && want.Identity == "" {
		commands = append(commands, c.alter("DROP IDENTITY"))
	}
	if using != "" {
		using = " USING " + using
	}
	return append(commands, c.alter("TYPE "+want.Type+want.Collate+using))
}

// A Command is a subcommand of ALTER TABLE. Only is set if it must not reach the table's children.
type Command struct {
	SQL  string
	Only bool
}

// Become returns the subcommands, to be run one by one, that give a column the rest of want's definition.
func (c ColumnDetail) Become(want ColumnDetail) (commands []Command) {
	when := func(needed bool, action string) {
		if needed {
			commands = append(commands, Command{SQL: c.alter(action)})
		}
	}
	when(c.Identity != "" && want.Identity == "", "DROP IDENTITY")
	when(c.Generated != "" && want.Generated == "", "DROP EXPRESSION")
	when(want.Generated != "" && !sameSQL("SELECT "+c.Generated, "SELECT "+want.Generated), "SET EXPRESSION AS ("+want.Generated+")")
	if c.Default != want.Default {
		action := "SET DEFAULT (" + want.Default + ")"
		if want.Default == "" {
			action = "DROP DEFAULT"
		}
		commands = append(commands, Command{SQL: c.alter(action), Only: true})
	}
	when(c.NotNull && !want.NotNull, "DROP NOT NULL")
	when(!c.NotNull && want.NotNull, "SET NOT NULL")
	when(c.Identity != "" && want.Identity != "" && c.Identity != want.Identity, "SET GENERATED "+want.Identity)
	if c.Identity == "" && want.Identity != "" {
		commands = append(commands, Command{SQL: c.alter("ADD " + want.IdentityClause(""))})
	}
	return commands
}

func (c ColumnDetail) alter(action string) string {
	return "ALTER COLUMN " + quote.Ident(c.Name) + " " + action
}
