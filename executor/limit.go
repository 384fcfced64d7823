package executor

import (
	"encoding/binary"
	"math"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A limit is the LIMIT and the OFFSET of one execution.
type limit struct {
	count, offset int64
	// perTarget, if not zero, is how many rows each target is asked for, in place of the sum.
	perTarget int64
}

var noLimit = limit{count: math.MaxInt64}

func (l limit) sum() int64 { return l.count + min(l.offset, math.MaxInt64-l.count) }

func (e *execution) readLimits() error {
	read := func(v *planner.Value, unset int64) int64 {
		if v != nil {
			if key, _ := e.Key(v); key != nil {
				return int64(binary.BigEndian.Uint64(key))
			}
		}
		return unset
	}
	for _, planned := range e.query.Plan.Limits {
		l := limit{offset: read(planned.Offset, 0), count: read(planned.Count, noLimit.count)}
		switch {
		case e.err != nil:
			return e.err
		case l.offset < 0:
			return sqlerr.New(pgerrcode.InvalidRowCountInResultOffsetClause, "OFFSET must not be negative", "")
		case l.count < 0:
			return sqlerr.New(pgerrcode.InvalidRowCountInLimitClause, "LIMIT must not be negative", "")
		}
		e.limits = append(e.limits, l)
	}
	return nil
}
