package executor

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/wire"
)

// A rawValue is a value as a client or home gave it. An oid of zero means that it takes the key's type.
type rawValue struct {
	format wire.Format
	oid    uint32
	bytes  []byte // nil for NULL
}

type evaluated struct {
	rawValue
	ok bool
}

// Key reads a value by itself if it can, and otherwise has home evaluate it.
func (e *execution) Key(v *planner.Value) ([]byte, bool) {
	if w, ok := e.rawValueOf(v); ok {
		if key, ok := e.encodeKey(v, w); ok {
			return key, true
		}
	}
	if w, ok := e.evaluate(v); ok {
		return e.encodeKey(v, w)
	}
	return nil, false
}

// Elements is Key for the elements of an array.
func (e *execution) Elements(v *planner.Value) ([][]byte, bool) {
	array := e.plainArray(v)
	if !array.ok {
		if w, ok := e.evaluate(v); ok {
			array = e.readArray(v, w)
		}
	}
	return array.keys, array.ok
}

// rawValueOf returns a literal, a parameter or a computed value as it was written.
func (e *execution) rawValueOf(v *planner.Value) (rawValue, bool) {
	i := v.Hole.Index
	switch kind := v.Hole.Kind; {
	case !v.Plain:
	case kind == parser.LiteralHole && e.st.Literals[i].Kind != parser.String:
		start := len(e.arena)
		if v.Negated {
			e.arena = append(e.arena, '-')
		}
		e.arena = append(e.arena, e.st.Source(i)...)
		return rawValue{bytes: e.arena[start:]}, v.Family == datum.Integer || v.Family == datum.Numeric
	case v.Negated:
	case kind == parser.LiteralHole:
		text, ok := e.st.Value(i)
		if !charset.ASCII(text) {
			text, _ = e.session.Charset().Encode(text) // it came from the client
		}
		return rawValue{bytes: text}, ok
	case kind == parser.ParamHole && i < len(e.Params):
		return rawValue{format: e.Params[i].Format, oid: e.query.Script.Params[i], bytes: e.Params[i].Value}, true
	case kind == parser.ComputedHole && e.computed != nil:
		return rawValue{bytes: e.computed[i]}, true
	}
	return rawValue{}, false
}

// encodeKey returns a value in the form in which keys are hashed and compared, or false if only home can read it.
func (e *execution) encodeKey(v *planner.Value, w rawValue) ([]byte, bool) {
	if v.Family == datum.Text {
		var err error
		if w.bytes, err = e.toServerEncoding(w.bytes); err != nil {
			e.err = cmp.Or(e.err, err)
			return nil, false
		}
	}
	start, ok := len(e.arena), false
	var grown []byte
	switch family, _ := datum.FamilyOf(w.oid); {
	case w.bytes == nil:
		return nil, true
	case w.format == wire.Binary:
		grown, ok = v.Family.AppendBinary(e.arena, w.oid, w.bytes)
	case v.Stored && v.Family == datum.Text && len(w.bytes) > 0 && w.bytes[len(w.bytes)-1] == ' ': // varchar(n) may trim it
	case w.oid == 0, family == v.Family:
		grown, ok = v.Family.AppendText(e.arena, w.bytes)
	}
	if !ok {
		return nil, false
	}
	e.arena = grown
	if len(grown) == start {
		return []byte{}, true
	}
	return grown[start:len(grown):len(grown)], true
}

var elementTypes = map[uint32]uint32{
	0:                   0,
	pgtype.Int2ArrayOID: pgtype.Int2OID, pgtype.Int4ArrayOID: pgtype.Int4OID, pgtype.Int8ArrayOID: pgtype.Int8OID,
	pgtype.TextArrayOID: pgtype.TextOID, pgtype.VarcharArrayOID: pgtype.VarcharOID, pgtype.UUIDArrayOID: pgtype.UUIDOID,
	pgtype.DateArrayOID: pgtype.DateOID, pgtype.TimestampArrayOID: pgtype.TimestampOID,
	pgtype.TimestamptzArrayOID: pgtype.TimestamptzOID, pgtype.NumericArrayOID: pgtype.NumericOID,
}

func (e *execution) readArray(v *planner.Value, w rawValue) keyArray {
	var elements [][]byte
	oid, ok := elementTypes[w.oid]
	switch {
	case w.bytes == nil:
		return keyArray{ok: true}
	case !ok, w.format == wire.Text && !charset.ASCII(w.bytes) && e.session.Charset() != nil: // a second byte may look like a brace
		return keyArray{}
	case w.format == wire.Binary:
		_, values, wellFormed := datum.Elements(w.bytes)
		if ok = wellFormed; ok {
			elements = slices.Collect(values)
		}
	default: // under array_nulls = off, NULL is a string
		elements, ok = datum.TextElements(w.bytes)
		ok = ok && (v.Family != datum.Text || !slices.ContainsFunc(elements, func(element []byte) bool { return element == nil }))
	}
	keys := make([][]byte, len(elements))
	for i := 0; ok && i < len(keys); i++ {
		keys[i], ok = e.encodeKey(v, rawValue{format: w.format, oid: oid, bytes: elements[i]})
	}
	if !ok {
		return keyArray{}
	}
	return keyArray{elements: elements, keys: keys, ok: true}
}

// evaluate has home evaluate a value, once. An error is kept for the caller of the planner to find.
func (e *execution) evaluate(v *planner.Value) (rawValue, bool) {
	if known, ok := e.evaluatedValues[v.Index]; ok || e.err != nil {
		return known.rawValue, known.ok
	}
	if e.evaluatedValues == nil {
		e.evaluatedValues = map[int]evaluated{}
	}
	query, err := e.query.Script.Value(v)
	isMissing := func(param int) bool { return param >= len(e.Params) }
	if err != nil || e.dryRun && (query.Has(parser.ComputedHole) || slices.ContainsFunc(query.Params, isMissing)) {
		e.evaluatedValues[v.Index] = evaluated{}
		return rawValue{}, false
	}
	columns, rows, err := e.askHome(query, allBinary, noEffects)
	if err != nil {
		e.err = err
		return rawValue{}, false
	}
	value := rawValue{format: wire.Binary, oid: columns[0].Type, bytes: rows[0][0]}
	e.evaluatedValues[v.Index] = evaluated{rawValue: value, ok: true}
	return value, true
}
