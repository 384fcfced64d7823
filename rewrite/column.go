package rewrite

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/quote"
)

// A column is a column of gathered rows.
type column struct {
	name string
	catalog.Type
	// asText keeps it text among the gathered rows, so that GROUP BY can list it whatever its type.
	asText bool
	// joined is true if it is compared under its own name, and so must keep its type, and has an equality.
	joined bool
}

// travelsAsText reports whether the column's values cannot, or should not, be sent in binary.
func (c column) travelsAsText() bool { return c.asText || !c.Binary }

var boolean = catalog.Type{Name: "boolean", Base: pgtype.BoolOID, Array: pgtype.BoolArrayOID, Binary: true}

// sentAs returns the SQL that sends a column's value, given the SQL of that value.
func sentAs(c column, value string) string {
	if c.travelsAsText() {
		return "shunt.exact_text(" + value + ")"
	}
	return value
}

// restored returns the SQL that gives a travelled value back its type and collation.
func restored(c column, value string) string {
	if !c.asText && (c.Narrowed || !c.Binary) {
		value += "::" + c.Name
	}
	return collated(c, value)
}

func collated(c column, value string) string {
	if c.Collation != "" && c.Collation != quote.Ident("default") {
		value += " COLLATE " + c.Collation
	}
	return value
}

// arrayTypes returns the type in which the column's values travel, and that of its array.
func (c column) arrayTypes() (element, array uint32) {
	if c.travelsAsText() {
		return pgtype.TextOID, pgtype.TextArrayOID
	}
	return c.Base, c.Array
}

// array adds a parameter for a column's values.
func (r *rewriter) array(c column) Array {
	element, array := c.arrayTypes()
	r.Params = append(r.Params, array)
	return Array{Param: len(r.Params) - 1, Element: element, needs: c.Needs}
}
