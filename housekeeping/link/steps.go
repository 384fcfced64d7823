package link

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// InOrder runs steps until one fails.
func InOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Sleep waits, unless the client cancels first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return sqlerr.Canceled()
	}
}

// A Warn passes a warning on to the client, or to the log where there is none.
type Warn func(*pgconn.PgError)

// Say gives a warning. The hint may be empty.
func (w Warn) Say(message, hint string) { w(sqlerr.Warning(pgerrcode.Warning, message, hint)) }
