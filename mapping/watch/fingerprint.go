package watch

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
)

// A fingerprint notices changes in a database's catalogs.
type fingerprint struct {
	sql          string
	value        string
	transactions string    // pg_current_snapshot when value was read; while it stays, nothing has committed
	notBefore    time.Time // keeps the cost on a busy database to a small share of the time
}

// restFactor is the pause after reading a fingerprint, as a multiple of the time that the reading took.
const restFactor = 20

// maxRest bounds how late a change is noticed, however large the catalogs.
const maxRest = time.Second

// changed reports whether the catalogs differ from when it last read them. transactions is a recent pg_current_snapshot.
func (f *fingerprint) changed(ctx context.Context, conn *pgconn.PgConn, transactions string, thorough bool) (bool, error) {
	start := time.Now()
	if transactions == f.transactions || !thorough && start.Before(f.notBefore) {
		return false, nil
	}
	value, err := query.Value[string](ctx, conn, f.sql)
	if err != nil {
		return false, err
	}
	changed := value != f.value
	f.value, f.transactions = value, transactions
	f.notBefore = start.Add(min(restFactor*time.Since(start), maxRest))
	return changed, nil
}

func newObjectFingerprint() fingerprint {
	return fingerprint{sql: "SELECT to_jsonb(shunt.object_fingerprint())"}
}
