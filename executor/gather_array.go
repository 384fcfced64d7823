package executor

import (
	"bufio"
	"encoding/binary"
	"io"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// An array is one column of gathered rows, as the elements of a binary array.
type array struct {
	element uint32
	// parts holds each target's elements if the rows are dealt, that is, divided among targets. Otherwise all are under home.
	parts map[mapping.Database]*arrayPart
	dealt bool
}

type arrayPart struct {
	length   int
	elements *spool.Spool
}

func (a *array) add(value []byte, to mapping.Database, budget *spool.Budget) error {
	s := a.parts[to]
	if s == nil {
		s = &arrayPart{elements: budget.New()}
		a.parts[to] = s
	}
	s.length++
	_, err := s.elements.Write(value)
	return err
}

func (a *array) param(x *Executor, db mapping.Database) (backend.Param, error) {
	element, err := x.localOID(db, a.element)
	if !a.dealt {
		db = mapping.Home
	}
	if s := a.parts[db]; s != nil {
		return backend.Param{Format: wire.Binary, Value: wire.ArrayHeader(element, s.length), Stream: s.elements}, err
	}
	return backend.Param{Format: wire.Binary, Value: wire.ArrayHeader(element, 0)}, err
}

// newArrays returns the empty arrays of each step.
func (e *execution) newArrays() ([][]*array, error) {
	script := e.query.Script
	if e.session.Settings().Value("array_nulls") == "off" && script.Steps != nil {
		return nil, sqlerr.Unsupported(
			"rows cannot be gathered while array_nulls is off, since their arrays would lose their NULLs", "Turn it on.")
	}
	e.arrays = map[int]*array{}
	columns := make([][]*array, len(script.Steps))
	for i, step := range script.Steps {
		for _, a := range step.Arrays {
			e.arrays[a.Param] = &array{element: a.Element, parts: map[mapping.Database]*arrayPart{}, dealt: step.Deal != nil}
			columns[i] = append(columns[i], e.arrays[a.Param])
		}
	}
	return columns, nil
}

func (e *execution) closeArrays() {
	for _, a := range e.arrays {
		for _, s := range a.parts {
			s.elements.Close()
		}
	}
	e.arrays = nil
}

// addArrayText adds one value: some elements between braces.
func (a *array) addArrayText(elements *spool.Spool, budget *spool.Budget) error {
	if err := a.add(append(binary.BigEndian.AppendUint32(nil, uint32(elements.Len()+2)), '{'), mapping.Home, budget); err != nil {
		return err
	}
	to := a.parts[mapping.Home].elements
	if _, err := elements.WriteTo(to); err != nil {
		return err
	}
	_, err := to.Write([]byte{'}'})
	return err
}

// A columnReader reads back the values of a gathered column.
type columnReader struct{ *bufio.Reader }

func newColumnReader(elements *spool.Spool) *columnReader {
	return &columnReader{bufio.NewReader(io.NewSectionReader(elements, 0, elements.Len()))}
}

func (r *columnReader) next() ([]byte, error) {
	var length int32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil || length < 0 {
		return nil, err
	}
	value := make([]byte, length)
	_, err := io.ReadFull(r, value)
	return value, err
}
