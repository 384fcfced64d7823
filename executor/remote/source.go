package remote

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
)

// A clusterSource is what a cluster's name meant at one moment: a foreign server, or else a distributed table, or else
// whatever the functions in the schema plproxy say. Sessions share it.
type clusterSource struct {
	Server bool
	// Options holds the wrapper's and then the server's, and Login the user mapping's, each as name=value.
	Options, Login []string
	// HiddenMapping is the user mapping's OID, if the role may use it and not read it.
	HiddenMapping uint32
	Table         *mapping.Name
	Functions     bool

	// version differs whenever the cluster must be read again.
	version string
}

// A sourceKey is a cluster's name, and all that decides what it means.
type sourceKey struct {
	name  string
	scope Scope
	// function is set for one that has rights or settings of its own.
	function uint32
}

// findSource returns what a name means now. A transaction that is under way at home may see it otherwise than others do.
func (c *Caller) findSource(f *plproxy.Function, key sourceKey) (*clusterSource, error) {
	s := c.session
	now := epoch{s.Layout.Generation, s.HomeWrites()}
	if known, ok := c.directory.sources.get(key, now); ok && !s.WroteHome() {
		return known, nil
	}
	source, asked := &clusterSource{}, time.Now()
	if err := c.readSource(f, key.name, source); err != nil {
		return nil, err
	}
	if !s.WroteHome() && (s.SnapshotPerStatement() || !s.InBlock()) {
		c.directory.sources.put(key, source, now, asked)
	}
	return source, nil
}

func (c *Caller) readSource(f *plproxy.Function, name string, source *clusterSource) error {
	const find = "SELECT shunt.plproxy_find($1[1], pg_catalog.current_schemas(false)), NULL::pg_catalog.text"
	rows, err := c.queryAboutCluster(f, find, []byte(name))
	if err != nil {
		return err
	}
	document, err := base64.StdEncoding.DecodeString(string(rows[0][0]))
	if err == nil {
		err = json.Unmarshal(document, source)
	}
	switch {
	case err != nil:
		return err
	case source.HiddenMapping != 0:
		if source.Login, err = c.readMapping(source.HiddenMapping); err != nil {
			return err
		}
	case source.Server, source.Table != nil:
	case !source.Functions:
		return f.Errorf("Create a server or a distributed table of that name, "+
			"or the functions plproxy.get_cluster_version, get_cluster_partitions and get_cluster_config.",
			"cluster %q was not found", name)
	default:
		if rows, err = c.queryAboutCluster(f, firstColumn("plproxy.get_cluster_version($1[1])"), []byte(name)); err != nil {
			return err
		}
		if len(rows) != 1 || rows[0][0] == nil {
			return f.Errorf("Have it return one number.", "plproxy.get_cluster_version gave no version for cluster %q", name)
		}
		source.version = string(rows[0][0])
		return nil
	}
	source.version = fmt.Sprintf("%q %q %v", source.Options, source.Login, source.Table)
	return nil
}

// readMapping reads a user mapping with the router's own login, since the client's connection must never see its password.
func (c *Caller) readMapping(oid uint32) (options []string, err error) {
	ctx := c.session.Context()
	err = c.session.Watcher.With(ctx, mapping.Home, func(home *pgconn.PgConn) error {
		options, err = query.Value[[]string](ctx, home,
			"SELECT pg_catalog.to_json(umoptions) FROM pg_catalog.pg_user_mapping WHERE oid = $1",
			strconv.FormatUint(uint64(oid), 10))
		return err
	})
	return options, err
}
