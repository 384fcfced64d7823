package scroll

import (
	"encoding/binary"

	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/wire"
)

// offsetSize is the size of an entry in a rowStore's index.
const offsetSize = 8

// A rowStore holds rows by their number, in memory and beyond its budget in temporary files.
type rowStore struct {
	// ends holds, for each row, the offset in rows at which it ends.
	rows, ends *spool.Spool
}

func newRowStore(budget *spool.Budget) *rowStore { return &rowStore{budget.New(), budget.New()} }

func (s *rowStore) size() int64 { return s.rows.Len() }

func (s *rowStore) add(row wire.Frame) error {
	if _, err := s.rows.Write(row); err != nil {
		return err
	}
	_, err := s.ends.Write(binary.BigEndian.AppendUint64(nil, uint64(s.rows.Len())))
	return err
}

// get returns a row. They count from zero.
func (s *rowStore) get(i int64) (wire.Frame, error) {
	var bounds [2 * offsetSize]byte // the ends of the row before, and of this one
	into, from := bounds[:], (i-1)*offsetSize
	if i == 0 {
		into, from = bounds[offsetSize:], 0
	}
	if _, err := s.ends.ReadAt(into, from); err != nil {
		return nil, err
	}
	start, end := binary.BigEndian.Uint64(bounds[:]), binary.BigEndian.Uint64(bounds[offsetSize:])
	row := make(wire.Frame, end-start)
	_, err := s.rows.ReadAt(row, int64(start))
	return row, err
}

func (s *rowStore) close() {
	s.rows.Close()
	s.ends.Close()
}
