package executor

import (
	"math"
	"slices"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// Asking for a share pays only if it spares each target minSpared rows.
	// The result is held until the shares are known to suffice, so it may have maxHeldRows at most.
	minSpared, maxHeldRows = 16, 1000
	// maxHeldBytes bounds those rows' size.
	maxHeldBytes = 1 << 20
	// missPenalty is how many executions ask for all the rows after a share has proved too small.
	missPenalty = 32
)

// fairShare returns how many of the first rows one target is likely to have at most, if the sort order is independent
// of the distribution. That is four standard deviations above the mean.
func fairShare(rows int64, targets int) int64 {
	mean := float64(rows) / float64(targets)
	return int64(mean+4*math.Sqrt(mean*(1-1/float64(targets)))) + 1
}

// tryFairShare runs ORDER BY with LIMIT, asking each target only for its fair share of the rows.
// handled is false if the statement is not of that kind, or if a target turns out to have more.
func (e *execution) tryFairShare(spread *planner.Spread, targets mapping.Set) (_ Rows, handled bool, _ error) {
	script := e.query.Script
	plainMerge := script.Merge != nil && script.Steps == nil && e.Page == 0 && e.prefix == nil
	if spread.Limit == nil || !plainMerge || !e.st.Program.LeavesNoTrace() || !e.comparesKeys() {
		return nil, false, nil
	}
	l := &e.limits[spread.Limit.Index]
	share := fairShare(l.sum(), targets.Len())
	if l.count > maxHeldRows || l.sum()-share < minSpared || !e.query.Backoff.Allow() {
		return nil, false, nil
	}
	l.perTarget = share
	rows, err := e.combine(spread, targets)
	l.perTarget = 0
	if err != nil {
		return nil, true, err
	}
	held := &heldRows{combinedRows: rows}
	if err := held.fill(); err != nil {
		return nil, true, err
	}
	// A stream is read to its end only when the merge needs its next row.
	ranOut := func(s *stream) bool { return s.ended && s.rows == share }
	missed := len(held.frames) > maxHeldBytes || slices.ContainsFunc(rows.streams, ranOut)
	if err := rows.drain(); err != nil {
		return nil, true, err
	}
	if missed {
		e.query.Backoff.Skip(missPenalty)
		return nil, false, nil
	}
	return held, true, nil
}

// heldRows is a result that has been read whole.
type heldRows struct {
	*combinedRows
	frames []byte
}

// fill reads the rows, but stops once they are too large.
func (h *heldRows) fill() error {
	for h.given < h.limit.count && len(h.frames) <= maxHeldBytes {
		row, err := h.combinedRows.Next()
		if row == nil {
			return err
		}
		h.frames = append(h.frames, row...)
	}
	return nil
}

func (h *heldRows) Next() (frame wire.Frame, _ error) {
	frame, h.frames = wire.CutFrame(h.frames)
	return frame, nil
}
