package load

import (
	"bytes"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// A placer finds the targets of a load's rows. It reads keys by itself if it can, and otherwise has home read them.
type placer struct {
	*load

	places       []mapping.Database
	scratch, key []byte
	// asked holds the values for home to read, and askers the positions of their rows.
	asked  wire.Array
	askers []int
}

// unplaced stands for the target of a row whose key is not known. Home holds no partition.
const unplaced = mapping.Home

// place returns a target for each row of a batch that is to be sent. Only those of a distributed table's data mean anything.
func (p *placer) place(rows []copydata.Row) ([]mapping.Database, error) {
	p.places, p.askers = p.places[:0], p.askers[:0]
	p.asked.Reset()
	var refusal error
	for i := range rows {
		db, err := p.placeRow(&rows[i])
		if err != nil {
			refusal = p.atLine(rows[i].Line, err)
			break
		}
		p.places = append(p.places, db)
	}
	if p.KeyField == nil {
		return p.places, refusal
	}
	if err := p.askHome(); err != nil {
		return nil, err
	}
	for i, db := range p.places {
		if db != unplaced || rows[i].Role != copydata.Data {
			continue
		}
		p.places[i] = p.Databases.Nth(0) // it has no key, so any target refuses or skips it
		if !p.skipsBadKeys() {
			p.fallbackErr = p.atLine(rows[i].Line, sqlerr.New(pgerrcode.InvalidTextRepresentation,
				fmt.Sprintf("home cannot read the value of %q, which chooses the row's target", p.KeyField.Column.Name),
				"Write it in its plainest form."))
			return p.places[:i+1], nil
		}
	}
	return p.places, refusal
}

// skipsBadKeys reports whether a target is sure to skip a key that home cannot read. A home without ON_ERROR may read fewer forms.
func (p *placer) skipsBadKeys() bool {
	return p.SkipsBadRows && p.HomeVersion >= 17
}

func (p *placer) placeRow(row *copydata.Row) (mapping.Database, error) {
	switch d := p.Distribution; {
	case row.Role != copydata.Data:
		return unplaced, nil
	case d == nil:
		return unplaced, p.checkTimes(row)
	case d.Method == mapping.RoundRobin:
		return p.Host.NextRoundRobin(d.Targets), nil
	case p.KeyField == nil:
		return d.Place(nil), nil
	}
	field, ok := p.format.Field(row, p.KeyField.Position)
	if !ok {
		return unplaced, nil
	}
	switch value := p.format.Value(field, p.KeyField.Force, &p.scratch); {
	case value == nil:
		return p.Distribution.Place(nil), nil
	case p.Distribution.Family == datum.Text:
		return p.placeString(field, value)
	case p.format.Kind == copydata.Binary:
		return p.placeBinary(value), nil
	default:
		return p.placeText(value)
	}
}

func (p *placer) ask(value []byte) mapping.Database {
	p.asked.Add(value)
	p.askers = append(p.askers, len(p.places))
	return unplaced
}

func (p *placer) placeString(field, value []byte) (mapping.Database, error) {
	converted := p.encodings.Converted() && countNonASCII(value) > 0
	if converted && p.format.Kind == copydata.Text && countNonASCII(value) != countNonASCII(field) {
		return unplaced, sqlerr.Unsupported(
			fmt.Sprintf("the value of %q has escapes for bytes of another encoding than the file's", p.KeyField.Column.Name),
			"Write the characters themselves.")
	}
	if converted || p.KeyField.Column.Modifier >= 0 && bytes.HasSuffix(value, []byte{' '}) { // varchar(n) may trim it
		return p.ask(value), nil
	}
	return p.Distribution.Place(value), nil
}

func (p *placer) placeBinary(value []byte) mapping.Database {
	var ok bool
	switch p.key, ok = p.Distribution.Family.AppendBinary(p.key[:0], p.KeyField.Column.Type, value); {
	case !ok:
		return unplaced
	case p.KeyField.Column.Modifier >= 0:
		return p.ask(value)
	}
	return p.Distribution.Place(p.key)
}

func (p *placer) placeText(value []byte) (mapping.Database, error) {
	var ok bool
	family := p.Distribution.Family
	switch p.key, ok = family.AppendText(p.key[:0], value); {
	case ok && p.KeyField.Column.Modifier < 0:
		return p.Distribution.Place(p.key), nil
	case !ok && (family == datum.Date || family == datum.Timestamp || family == datum.Timestamptz):
		if err := p.checkTime(value); err != nil {
			return unplaced, err
		}
	}
	return p.ask(value), nil
}

func (p *placer) checkTimes(row *copydata.Row) error {
	for _, position := range p.Times {
		if field, ok := p.format.Field(row, position); ok {
			if err := p.checkTime(p.format.Value(field, copydata.Force{}, &p.scratch)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkTime refuses a date or a time that depends on when it is read.
func (p *placer) checkTime(value []byte) error {
	if !bytes.ContainsAny(value, "wWyY") || !parser.MentionsClock(value) { // each such word has a w or a y, which is quicker to find
		return nil
	}
	return sqlerr.Unsupported(fmt.Sprintf("the targets of %s would each read %q by their own clock", p.Table, value),
		"Write the time out in full, or leave the column to a default.")
}

func (p *placer) askHome() error {
	if len(p.askers) == 0 {
		return nil
	}
	column, family := p.KeyField.Column, p.Distribution.Family
	element, elementName := uint32(pgtype.ByteaOID), "pg_catalog.bytea"
	reading := "convert_from(w, " + quote.Literal(p.encodings.File) + ")"
	if p.format.Kind == copydata.Binary && family != datum.Text {
		element, elementName = column.Type, column.PlainTypeName
		reading = "w"
	}
	sql := fmt.Sprintf("SELECT shunt.read_keys($1::%s[], %s, %d)", elementName, quote.Literal(reading+"::"+column.TypeName), family.OID())
	keys, err := p.Host.MapAtHome(sql, p.asked.Bytes(element))
	for i, key := range keys {
		var ok bool
		if p.key, ok = family.AppendBinary(p.key[:0], family.OID(), key); ok && key != nil {
			p.places[p.askers[i]] = p.Distribution.Place(p.key)
		}
	}
	return err
}

func countNonASCII(text []byte) (n int) {
	for _, c := range text {
		n += int(c >> 7)
	}
	return n
}
