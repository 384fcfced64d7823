package remote

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
)

// A finding is what a cluster's name meant at one moment: a foreign server, or else a distributed table, or else
// whatever the functions in the schema plproxy say. Sessions share it.
type finding struct {
	Server bool
	// Options holds the wrapper's and then the server's, and Login the user mapping's, each as name=value.
	Options, Login []string
	// HiddenMapping is the user mapping's OID, if the role may use it and not read it.
	HiddenMapping uint32
	Table         *mapping.Name
	Functions     bool

	// version differs whenever the cluster must be read again.
	version  string
	epoch    epoch
	asked    time.Time
	renewing atomic.Bool
}

// find returns what a name means now. A transaction that is under way at home may see it otherwise than others do.
func (c *Caller) find(f *plproxy.Function, key findingKey) (*finding, error) {
	s := c.session
	now := epoch{s.Layout.Generation, s.HomeWrites()}
	if known := c.directory.current(key, now); known != nil && !s.WroteHome() {
		return known, nil
	}
	found := &finding{epoch: now, asked: time.Now()}
	if err := c.readFinding(f, key.name, found); err != nil {
		return nil, err
	}
	if !s.WroteHome() && (s.SnapshotPerStatement() || !s.InBlock()) {
		c.directory.keep(key, found)
	}
	return found, nil
}

func (c *Caller) readFinding(f *plproxy.Function, name string, found *finding) error {
	rows, err := c.consult(f, "SELECT shunt.plproxy_find($1[1], pg_catalog.current_schemas(false)), NULL::pg_catalog.text", []byte(name))
	if err != nil {
		return err
	}
	document, err := base64.StdEncoding.DecodeString(string(rows[0][0]))
	if err == nil {
		err = json.Unmarshal(document, found)
	}
	switch {
	case err != nil:
		return err
	case found.HiddenMapping != 0:
		if found.Login, err = c.readMapping(found.HiddenMapping); err != nil {
			return err
		}
	case found.Server, found.Table != nil:
	case !found.Functions:
		return f.Errorf("Create a server or a distributed table of that name, or the functions plproxy.get_cluster_version, get_cluster_partitions and get_cluster_config.",
			"cluster %q was not found", name)
	default:
		if rows, err = c.consult(f, firstColumn("plproxy.get_cluster_version($1[1])"), []byte(name)); err != nil {
			return err
		}
		if len(rows) != 1 || rows[0][0] == nil {
			return f.Errorf("Have it return one number.", "plproxy.get_cluster_version gave no version for cluster %q", name)
		}
		found.version = string(rows[0][0])
		return nil
	}
	found.version = fmt.Sprintf("%q %q %v", found.Options, found.Login, found.Table)
	return nil
}

// readMapping reads a user mapping with the router's own login, since the client's connection must never see its password.
func (c *Caller) readMapping(oid uint32) (options []string, err error) {
	ctx := c.session.Context()
	err = c.session.Watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) error {
		options, err = query.Value[[]string](ctx, home, "SELECT pg_catalog.to_json(umoptions) FROM pg_catalog.pg_user_mapping WHERE oid = $1",
			strconv.FormatUint(uint64(oid), 10))
		return err
	})
	return options, err
}
