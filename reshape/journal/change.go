package journal

import (
	"context"
	"encoding/json"

	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
	"github.com/pgshunt/pgshunt/reshape/sequence"
)

// TakeNumber gives the change a new number. It writes a row too, so that the number is on disk before any target is fenced with it.
func (j *Journal) TakeNumber(ctx context.Context) (int64, error) {
	return value[int64](ctx, j, "UPDATE shunt.move SET ended = ended WHERE id = $1 RETURNING nextval('shunt.change_number')",
		query.JSON(j.ID))
}

// RecordDatabases records the databases that the change is about to write to, and publishes its progress.
func (j *Journal) RecordDatabases(ctx context.Context, databases []string) error {
	if err := j.publish(ctx); err != nil {
		return err
	}
	return j.exec(ctx, "UPDATE shunt.move SET untidy = ARRAY(SELECT jsonb_array_elements_text($2)) WHERE id = $1",
		query.JSON(j.ID), query.JSON(databases))
}

// RecordCalls keeps what shunt.save_calls gave, for shunt.restore_calls.
func (j *Journal) RecordCalls(ctx context.Context, saved json.RawMessage) error {
	return j.exec(ctx, "UPDATE shunt.move SET calls = $2 WHERE id = $1", query.JSON(j.ID), string(saved))
}

// RecordUndo records the rows to delete and the sequences to restore if the targets commit and home does not.
func (j *Journal) RecordUndo(ctx context.Context, strays []mapping.Stray, sequences []sequence.Saved) error {
	if len(strays)+len(sequences) == 0 {
		return nil
	}
	return j.exec(ctx, `
		WITH handed AS (
			INSERT INTO shunt.handover
			SELECT $1, * FROM jsonb_to_recordset(nullif($3::jsonb, 'null')) s (target text, sequence jsonb, counter jsonb))
		SELECT shunt.put_strays($2)`, query.JSON(j.ID), query.JSON(strays), query.JSON(sequences))
}

// Held returns the hold that is in force.
func (j *Journal) Held() mapping.Hold { return j.held }

// Hold puts a hold in force on all routers, in place of the last. One without tables stops nothing.
func (j *Journal) Hold(ctx context.Context, h mapping.Hold) error {
	h.Serial = max(j.held.Serial, j.ID<<24) + 1 // above those of earlier changes
	j.held = h
	err := j.exec(ctx,
		"UPDATE shunt.move SET hold = $2 FROM set_config('synchronous_commit', 'off', true), pg_notify('shunt', '') WHERE id = $1",
		query.JSON(j.ID), query.JSON(h))
	if err != nil || h.Drain == 0 {
		return err
	}
	return j.With(func(home *link.Link) error {
		return home.Do(ctx, func(ctx context.Context) error { return watch.AwaitHold(ctx, home.Conn, &h) })
	})
}
