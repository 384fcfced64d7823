package server

import (
	"cmp"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// sync commits an implicit transaction, or reports err if that is not nil, and then sends ReadyForQuery.
func (c *client) sync(err error) {
	if err == nil {
		err = c.commit()
	}
	if err != nil {
		c.fail(err)
	}
	if c.protocolErr == nil {
		c.ready()
	}
}

func (c *client) commit() error {
	if c.session.Status() == 'I' {
		c.ClosePortals(0)
	}
	return c.executor.Sync()
}

func (c *client) ready() {
	c.sendPending()
	c.state.store(stateAfterReady(c.session.Status()))
	c.out.Header(wire.ReadyForQuery, 1).Byte(c.session.Status())
	c.flush()
}

// flush gives the client all that it is waiting for.
func (c *client) flush() {
	c.setWorking(false)
	_ = c.out.Flush() // the loop sees any error
}

// failUntilSync reports an error in the extended protocol, after which messages are passed over until Sync.
func (c *client) failUntilSync(err error) {
	c.fail(err)
	c.skipping = true
	c.flush()
}

// fail reports an error, which aborts the transaction.
func (c *client) fail(err error) {
	report := sqlerr.From(cmp.Or(c.protocolErr, err))
	if needsOperator(report) {
		c.log.Error().Str("sqlstate", report.Code).Str("detail", report.Detail).Msg(report.Message)
	}
	c.server.metrics.countError(report.Code)
	c.out.Error(c.encodeReport(report))
	c.abort()
}

// needsOperator reports whether an error is a bug of the router's or an outage.
// A database's own error never counts: it may hold a user's values, and is in that database's log.
func needsOperator(report *pgconn.PgError) bool {
	outage := pgerrcode.IsConnectionException(report.Code) && report.Code != pgerrcode.ProtocolViolation
	return report.File == "" && (report.Code == pgerrcode.InternalError || outage)
}

// abort fails the transaction. It is safe to repeat.
func (c *client) abort() {
	if c.session.Status() == 'I' {
		c.ClosePortals(0)
	} else if !c.session.HasSavepoint() {
		for _, p := range c.portals {
			p.stop()
		}
	}
	c.executor.Fail()
}

// withPosition makes the position of an error in rewritten SQL refer to the client's own text.
// That takes a question to home, so the failed transaction is aborted first.
func (c *client) withPosition(err error, st *executor.Statement) error {
	if err == nil || !executor.LostPosition(err) {
		return err
	}
	c.abort()
	return c.executor.RestorePosition(st, err)
}
