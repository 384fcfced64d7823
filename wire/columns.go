package wire

import "slices"

// A Format is how a value is written.
type Format uint16

// The formats of values.
const (
	Text Format = iota
	Binary
)

// Formats gives the formats of a list of values: none means all text, and one stands for all.
type Formats []Format

// Of returns the format of the value at position i.
func (f Formats) Of(i int) Format {
	switch len(f) {
	case 0:
		return Text
	case 1:
		return f[0]
	}
	return f[i]
}

// A Column describes one column of a result.
type Column struct {
	Name      string
	Table     uint32
	Attribute uint16
	Type      uint32
	Size      uint16
	Modifier  uint32
	Format    Format
}

// A Description tells what a statement takes and gives.
type Description struct {
	Params  []uint32
	Columns []Column // nil if it gives no rows, and empty if its rows have no columns
}

// SameResult reports whether two statements give columns of the same names and types.
func (d Description) SameResult(other Description) bool {
	return slices.EqualFunc(d.Columns, other.Columns, func(a, b Column) bool { return a.Name == b.Name && a.Type == b.Type })
}

// Columns decodes a RowDescription.
func (f Frame) Columns() []Column {
	fields := f.Fields()
	columns := make([]Column, fields.Uint16())
	for i := range columns {
		columns[i] = Column{
			Name: string(fields.CString()), Table: fields.Uint32(), Attribute: fields.Uint16(),
			Type: fields.Uint32(), Size: fields.Uint16(), Modifier: fields.Uint32(), Format: Format(fields.Uint16()),
		}
	}
	return columns
}

// Types appends a RowDescription's columns to dst, with only their types and formats.
func (f Frame) Types(dst []Column) []Column {
	fields := f.Fields()
	for range fields.Uint16() {
		fields.CString()
		fields.Bytes(6)
		column := Column{Type: fields.Uint32()}
		fields.Bytes(6)
		column.Format = Format(fields.Uint16())
		dst = append(dst, column)
	}
	return dst
}

// Columns sends a RowDescription, or NoData if columns is nil. A column is binary if it or formats says so.
func (w *Writer) Columns(columns []Column, formats Formats) {
	if columns == nil {
		w.Empty(NoData)
		return
	}
	w.Begin(RowDescription).Uint16(uint16(len(columns)))
	for i, c := range columns {
		w.CString(c.Name).Uint32(c.Table).Uint16(c.Attribute).Uint32(c.Type).Uint16(c.Size).Uint32(c.Modifier)
		w.Uint16(uint16(c.Format | formats.Of(i)))
	}
	w.End()
}

// OIDs appends a counted list of types.
func (w *Writer) OIDs(oids []uint32) *Writer {
	w.Uint16(uint16(len(oids)))
	for _, oid := range oids {
		w.Uint32(oid)
	}
	return w
}

// OIDs reads a counted list of types onto dst.
func (f *Fields) OIDs(dst []uint32) []uint32 {
	for n := f.Uint16(); n > 0 && !f.short; n-- {
		dst = append(dst, f.Uint32())
	}
	return dst
}

// Formats appends a counted list of formats.
func (w *Writer) Formats(formats Formats) *Writer {
	w.Uint16(uint16(len(formats)))
	for _, format := range formats {
		w.Uint16(uint16(format))
	}
	return w
}

// Formats reads a counted list of formats onto dst.
func (f *Fields) Formats(dst Formats) Formats {
	for n := f.Uint16(); n > 0 && !f.short; n-- {
		dst = append(dst, Format(f.Uint16()))
	}
	return dst
}
