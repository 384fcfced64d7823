package remote

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// A cluster is the partitions that a name or a connection string stands for, as one session has read them.
type cluster struct {
	description
	// generation is that of the layout by which the partitions were made.
	generation uint64
	// partitions holds them by number. Equal connection strings share one, and distinct holds each once.
	partitions, distinct []*Partition
	// table is set if they are the targets of a distributed table's partitions.
	table *mapping.Relation
}

// A description is a cluster as home gave it.
type description struct {
	version   string
	conninfos []string
	tableName *mapping.Name
	login     credential
	// fromArgument is true if the caller may have written part of the conninfos.
	fromArgument bool

	lifetime, queryTimeout, connectTimeout time.Duration
	modular, sessionUser                   bool
}

// A clusterKey is a name or a connection string, and who uses it.
type clusterKey struct {
	sourceKey
	connects, ownStrings bool
}

// maxClusters bounds those that one session remembers.
const maxClusters = 256

// cluster returns where a call can run.
func (c *Caller) cluster(f *plproxy.Function, args []Value) (*cluster, error) {
	name, err := c.place(f, args)
	if err != nil {
		return nil, err
	}
	key := clusterKey{sourceKey{name: name, scope: c.scope}, f.Connects, f.OwnStrings}
	if ownContext(f) {
		key.function = f.OID
	}
	var source *clusterSource
	var d description
	if !f.Connects {
		if source, err = c.findSource(f, key.sourceKey); err != nil {
			return nil, err
		}
		d.version = source.version
	}
	key.scope.Private = 0 // as in PL/Proxy, only a new version has a session read its cluster again
	known := c.clusters[key]
	switch same := known != nil && known.version == d.version; {
	case same && known.generation == c.session.Layout.Generation:
		return known, nil
	case same:
		d = known.description
	case f.Connects:
		d.conninfos, d.fromArgument = []string{name}, !f.OwnStrings
	default:
		if err := c.describe(f, name, source, &d); err != nil {
			return nil, err
		}
	}
	built, err := c.build(f, d)
	if err != nil {
		return nil, err
	}
	if c.clusters == nil || len(c.clusters) >= maxClusters {
		c.clusters = map[clusterKey]*cluster{}
	}
	c.clusters[key] = built
	return built, nil
}

// place returns the name of a call's cluster, or its connection string.
func (c *Caller) place(f *plproxy.Function, args []Value) (name string, err error) {
	q := f.Place.Query
	if q == nil {
		return c.session.Charset().Lossy(f.Place.Constant), nil
	}
	var given column
	if !q.IsCall && q.Arguments != nil {
		given = column{f.Arguments[q.Arguments[0]].OID, [][]byte{args[q.Arguments[0]].Bytes}}
	} else if given, err = c.evaluate(f, q, args); err != nil {
		return "", err
	}
	if len(given.values) != 1 || given.oid != pgtype.TextOID || given.values[0] == nil {
		return "", f.Errorf("Have it give one value of type text that is not NULL.",
			"%s gave no cluster or connection string", f.Written(q))
	}
	return string(given.values[0]), nil
}

var partitionOption = regexp.MustCompile(`^(?:p|partition_)(\d+)$`)

// describe reads a cluster's partitions and options.
func (c *Caller) describe(f *plproxy.Function, name string, source *clusterSource, d *description) error {
	var options [][][]byte
	switch {
	case source.Server:
		options = d.readServer(source)
	case source.Table != nil:
		d.tableName = source.Table
		return nil
	default:
		d.fromArgument = !f.OwnStrings
		rows, err := c.queryAboutCluster(f, firstColumn("plproxy.get_cluster_partitions($1[1])"), []byte(name))
		if err != nil {
			return err
		}
		for _, row := range rows {
			if row[0] == nil {
				return f.Errorf("Have it return a connection string for each.",
					"plproxy.get_cluster_partitions gave NULL for cluster %q", name)
			}
			d.conninfos = append(d.conninfos, string(row[0]))
		}
		const config = "SELECT a::pg_catalog.text, b::pg_catalog.text FROM plproxy.get_cluster_config($1[1]) s (a, b)"
		if options, err = c.queryAboutCluster(f, config, []byte(name)); err != nil {
			return err
		}
	}
	for _, option := range options {
		if option[1] == nil || !d.set(strings.ToLower(string(option[0])), string(option[1])) {
			return f.Errorf("The options are connection_lifetime, query_timeout, connect_timeout, modular_mapping, "+
				"and default_user, which is current_user or session_user.",
				"cluster %q has an option %q that is unknown, or whose value is not valid", name, option[0])
		}
	}
	if n := len(d.conninfos); n == 0 || !d.modular && n&(n-1) != 0 || source.Server && slices.Contains(d.conninfos, "") {
		return f.Errorf("Give it a power of two, numbered from 0, or set modular_mapping.",
			"cluster %q cannot have these %d partitions", name, n)
	}
	return nil
}

// readServer takes a server's partitions and login, and returns its other options.
func (d *description) readServer(source *clusterSource) (options [][][]byte) {
	numbered := map[string]string{}
	for _, option := range source.Options {
		name, value, _ := strings.Cut(option, "=")
		if match := partitionOption.FindStringSubmatch(name); match != nil {
			numbered[cmp.Or(strings.TrimLeft(match[1], "0"), "0")] = value
		} else {
			options = append(options, [][]byte{[]byte(name), append([]byte{}, value...)})
		}
	}
	for i := range len(numbered) {
		d.conninfos = append(d.conninfos, numbered[strconv.Itoa(i)])
	}
	for _, option := range source.Login {
		switch name, value, _ := strings.Cut(option, "="); strings.ToLower(name) {
		case "user":
			d.login.user = value
		case "password":
			d.login.password = value
		}
	}
	return options
}

var leadingNumber = regexp.MustCompile(`^\s*[-+]?\d+`)

// set takes an option, and reports whether it is one.
func (d *description) set(name, value string) bool {
	number, _ := strconv.ParseInt(strings.TrimSpace(leadingNumber.FindString(value)), 10, 32) // no number means none
	seconds := time.Duration(max(number, 0)) * time.Second
	switch name {
	case "connection_lifetime":
		d.lifetime = seconds
	case "query_timeout":
		d.queryTimeout = seconds
	case "connect_timeout":
		d.connectTimeout = seconds
	case "modular_mapping":
		d.modular = number != 0
	case "default_user":
		d.sessionUser = value == "session_user"
		return d.sessionUser || value == "current_user"
	case "statement_timeout", "disable_binary", "keepalive_idle", "keepalive_interval", "keepalive_count":
	default:
		return false
	}
	return true
}

// user returns the role that a call connects as, unless it is told another.
func (c *Caller) user(f *plproxy.Function, d *description) string {
	settings := c.session.Settings()
	user, _ := settings.Get("session_authorization")
	if role, _ := settings.Get("role"); role != "none" && !d.sessionUser {
		user = cmp.Or(role, user)
	}
	if d.sessionUser {
		return user
	}
	return cmp.Or(f.Definer, user)
}

// build makes the partitions of a description, for this session's login and layout.
func (c *Caller) build(f *plproxy.Function, d description) (*cluster, error) {
	built := &cluster{description: d, generation: c.session.Layout.Generation}
	who := credential{cmp.Or(d.login.user, c.user(f, &d)), d.login.password}
	if d.tableName != nil {
		return built, c.addTargets(built, who)
	}
	byText := map[string]*Partition{}
	for _, text := range d.conninfos {
		if byText[text] == nil {
			p, err := c.partition(f, text, who, d.fromArgument)
			if err != nil {
				return nil, err
			}
			byText[text], built.distinct = p, append(built.distinct, p)
		}
		built.partitions = append(built.partitions, byText[text])
	}
	return built, nil
}

// addTargets gives a cluster that is a distributed table the targets of that table's partitions.
func (c *Caller) addTargets(cl *cluster, who credential) error {
	layout := c.session.Layout
	cl.table = layout.Relations[*cl.tableName]
	if cl.table == nil || cl.table.Distribution == nil || !layout.Enabled {
		return sqlerr.Unsupported("the partitions of "+cl.tableName.String()+" cannot be reached",
			"Commit the call that distributes it, and run CALL shunt.enable_routing().")
	}
	byNumber := func(a, b mapping.Partition) int { return a.Number - b.Number }
	byTarget := map[mapping.Database]*Partition{}
	for _, p := range slices.SortedFunc(slices.Values(cl.table.Distribution.Partitions), byNumber) {
		if byTarget[p.Target] == nil {
			byTarget[p.Target] = c.targetPartition(p.Target, who, false)
			cl.distinct = append(cl.distinct, byTarget[p.Target])
		}
		cl.partitions = append(cl.partitions, byTarget[p.Target])
	}
	return nil
}
