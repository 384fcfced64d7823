package backend

import "github.com/pgshunt/pgshunt/guc"

// Queue puts a statement before the next request, in the same write. Its replies are dropped.
// If it fails, the request does not run and gives that error.
func (c *Conn) Queue(sql string, params ...[]byte) {
	r := ownQuery(sql, params)
	r.Plan = PlanKey{}
	c.queue(&r)
}

// QueueCall is Queue for one of the router's own queries, which stays prepared.
func (c *Conn) QueueCall(sql string, params ...[]byte) {
	r := ownQuery(sql, params)
	c.queue(&r)
}

func (c *Conn) queue(r *Request) {
	c.writeBind(r)
	c.writeExecute("", 0)
	c.queued++
}

// sendQueued runs the queued statements now.
func (c *Conn) sendQueued() error { return c.Do(Command("")) }

// setConfig takes the name and the value as UTF-8 bytes, so that client_encoding cannot change them.
// It passes over a setting that only another version of PostgreSQL has.
const setConfig = `SELECT pg_catalog.set_config(pg_catalog.convert_from($1, 'UTF8'), pg_catalog.convert_from($2, 'UTF8'), $3)
	WHERE pg_catalog.bytealike($1, '%.%') OR pg_catalog.pg_settings_get_flags(pg_catalog.convert_from($1, 'UTF8')) IS NOT NULL`

// QueueChanges has the next request make changes to the settings first.
func (c *Conn) QueueChanges(changes guc.Changes, lifetime guc.Lifetime) {
	isLocal := []byte{0}
	if lifetime == guc.ForTransaction {
		isLocal[0] = 1
	}
	for _, change := range changes {
		value := []byte(change.Value)
		if change.Reset {
			value = nil
		}
		c.QueueCall(setConfig, []byte(change.Name), value, isLocal)
	}
}

// Apply makes changes to the settings now.
func (c *Conn) Apply(changes guc.Changes, lifetime guc.Lifetime) error {
	if len(changes) == 0 {
		return nil
	}
	c.QueueChanges(changes, lifetime)
	return c.sendQueued()
}

// QueueCommitted queues some statements and changes in a transaction of their own, so that they last even if the next
// request rolls back. If they fail, that request does not run, and the connection is not used again.
func (c *Conn) QueueCommitted(statements []string, changes guc.Changes) {
	if len(statements)+len(changes) == 0 {
		return
	}
	c.QueueCall("BEGIN")
	for _, sql := range statements {
		c.QueueCall(sql)
	}
	c.QueueChanges(changes, guc.ForSession)
	c.QueueCall("COMMIT")
	c.committing = c.queued
}
