package remote

import (
	"encoding/binary"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A rightKey is a function, and a role with all else that decides whether it may call that.
type rightKey struct {
	function, schema uint32
	scope            Scope
}

const mayCallQuery = `SELECT pg_catalog.has_function_privilege($1::pg_catalog.oid, 'EXECUTE') IS TRUE
	AND pg_catalog.has_schema_privilege($2::pg_catalog.oid, 'USAGE') IS NOT FALSE`

// checkRight asks home whether the role may still call a function, as it could when the statement was compiled.
// No database checks that for a call. And the plan outlives a membership that is granted and revoked between two of
// the router's looks at the catalogs, since the second finds them as the first did.
func (c *Caller) checkRight(f *plproxy.Function) error {
	if f.Grants.Public {
		return nil
	}
	key, now := rightKey{f.OID, f.Grants.Schema, c.scope}, epoch{generation: c.session.Layout.Generation}
	if _, ok := c.directory.rights.get(key, now); ok {
		return nil
	}
	asked := time.Now()
	var may []byte
	err := c.session.Consult(func(conn *pool.Conn) (err error) {
		may, err = conn.Call(mayCallQuery, binary.BigEndian.AppendUint32(nil, key.function), binary.BigEndian.AppendUint32(nil, key.schema))
		return err
	})
	if err != nil {
		return err
	}
	if may[0] == 0 {
		c.session.Watcher.DefinitionsChanged() // so that the statement is compiled again, and its names resolved anew
		return sqlerr.New(pgerrcode.InsufficientPrivilege, "permission denied for function "+f.Name, "")
	}
	c.directory.rights.put(key, struct{}{}, now, asked)
	return nil
}
