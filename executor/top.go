package executor

import (
	"math"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// A guess is worth making if it spares each target minSpared rows, and possible if no more than maxHeldRows must be held.
	minSpared, maxHeldRows = 16, 1000
	// maxHeldBytes bounds those rows' size.
	maxHeldBytes = 1 << 20
	// missPenalty is how many executions do without a guess after one has failed.
	missPenalty = 32
)

// fairShare returns how many of the first rows one of several targets has at most, if their order
// has nothing to do with their place. It is four standard deviations above the mean.
func fairShare(rows int64, targets int) int64 {
	mean := float64(rows) / float64(targets)
	return int64(mean+4*math.Sqrt(mean*(1-1/float64(targets)))) + 1
}

// tryFairShare runs ORDER BY with LIMIT, asking each target only for its fair share of the rows.
// It returns nothing if the statement does not lend itself to that, or if a target turns out to have more.
func (e *execution) tryFairShare(spread *planner.Spread, targets mapping.Set) (Rows, error) {
	script := e.query.Script
	if spread.Limit == nil || script.Merge == nil || script.Steps != nil || e.Page != 0 || e.prefix != nil || !e.repeatable() || !e.comparesKeys() {
		return nil, nil
	}
	l := &e.limits[spread.Limit.Index]
	share := fairShare(l.sum(), targets.Len())
	if l.count > maxHeldRows || l.sum()-share < minSpared || !e.query.Backoff.Allow() {
		return nil, nil
	}
	l.share = share
	rows, err := e.combine(spread, targets)
	if l.share = 0; err != nil {
		return nil, err
	}
	held := &heldRows{combinedRows: rows}
	for err == nil && rows.given < rows.limit.count && len(held.frames) <= maxHeldBytes {
		var row wire.Frame
		if row, err = rows.Next(); row == nil {
			break
		}
		held.frames = append(held.frames, row...)
	}
	// A stream is read to its end only when the merge needs its next row.
	missed := len(held.frames) > maxHeldBytes
	for _, s := range rows.streams {
		missed = missed || s.ended && s.rows == share
	}
	if err == nil {
		err = rows.drain()
	}
	switch {
	case err != nil:
		return nil, err
	case missed:
		e.query.Backoff.Skip(missPenalty)
		return nil, nil
	}
	return held, nil
}

// heldRows is a result that has been read whole.
type heldRows struct {
	*combinedRows
	frames []byte
}

func (h *heldRows) Next() (frame wire.Frame, _ error) {
	frame, h.frames = wire.CutFrame(h.frames)
	return frame, nil
}
