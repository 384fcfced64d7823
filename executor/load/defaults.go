package load

import (
	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/copydata"
)

// A defaulter writes into a load's rows the defaults that are not left to the databases.
type defaulter struct {
	*load
	// supply holds, for each default, the fields that the batch has yet to use. One that is not volatile keeps its only one.
	supply [][][]byte
	names  [][]byte // the added columns' fields in a header
	fields [][]byte
	rows   []byte
}

// newDefaulter evaluates the defaults that all rows share.
func newDefaulter(l *load) (*defaulter, error) {
	d := &defaulter{load: l, supply: make([][][]byte, len(l.Defaults))}
	for i, planned := range l.Defaults {
		if planned.Volatile {
			continue
		}
		var err error
		if d.supply[i], err = d.evaluate(planned, 1); err != nil {
			return nil, err
		}
	}
	for _, name := range l.Added {
		field, err := l.format.AppendField(nil, []byte(name))
		if err != nil {
			return nil, err
		}
		d.names = append(d.names, field)
	}
	return d, nil
}

// evaluate returns so many values of a default, as fields. If it fails, it returns those that came before.
func (d *defaulter) evaluate(planned compiler.CopyDefault, count int) ([][]byte, error) {
	fields, all := make([][]byte, 0, count), []byte{}
	err := d.Host.Evaluate(planned.Values, count, func(value []byte) (err error) {
		start := len(all)
		if all, err = d.format.AppendField(all, value); err == nil {
			fields = append(fields, all[start:])
		}
		return err
	})
	return fields, err
}

// wants reports whether a row takes a default.
func (d *defaulter) wants(row *copydata.Row, planned compiler.CopyDefault) bool {
	if row.Role != copydata.Data || planned.Position >= d.Columns {
		return row.Role == copydata.Data
	}
	field, ok := d.format.Field(row, planned.Position)
	return ok && d.format.IsDefault(field)
}

// fill rewrites a batch, and returns the rows before the one whose default failed, if any did.
func (d *defaulter) fill(rows []copydata.Row) ([]copydata.Row, error) {
	if d.Defaults == nil {
		return rows, nil
	}
	var failure error
	for i := 0; i < len(d.Defaults) && failure == nil; i++ {
		count := 0
		for j := range rows {
			if d.Defaults[i].Volatile && d.wants(&rows[j], d.Defaults[i]) {
				count++
			}
		}
		if count > 0 {
			d.supply[i], failure = d.evaluate(d.Defaults[i], count)
		}
	}
	d.rows = d.rows[:0]
	for i := range rows {
		if !d.rewrite(&rows[i]) {
			return rows[:i], d.atLine(rows[i].Line, failure)
		}
	}
	return rows, failure
}

// rewrite reports false if the supply has run out.
func (d *defaulter) rewrite(row *copydata.Row) bool {
	switch {
	case row.Role == copydata.Faulty:
		d.format.WidenFault(row, len(d.Added))
		return true
	case row.Role == copydata.Header && d.format.Kind == copydata.Binary:
		return true
	}
	d.fields = d.format.Fields(d.fields[:0], row)
	if row.Role == copydata.Header {
		d.fields = append(d.fields, d.names...)
	} else if len(d.fields) < d.Columns { // the database must find it short
		return true
	}
	for i, planned := range d.Defaults {
		switch {
		case !d.wants(row, planned):
			continue
		case len(d.supply[i]) == 0:
			return false
		case planned.Position < d.Columns:
			d.fields[planned.Position] = d.supply[i][0]
		default:
			d.fields = append(d.fields, d.supply[i][0])
		}
		if planned.Volatile {
			d.supply[i] = d.supply[i][1:]
		}
	}
	d.rows = d.format.Rewrite(d.rows, row, d.fields)
	return true
}
