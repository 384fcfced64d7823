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

	lifetime, queryTimeout, connectTimeout time.Duration
	modular, sessionUser                   bool
}

// A clusterKey is a name or a connection string, and who uses it.
type clusterKey struct {
	findingKey
	connects bool
}

// maxClusters bounds those that one session remembers.
const maxClusters = 256

// cluster returns where a call can run.
func (c *Caller) cluster(f *plproxy.Function, args []Value) (*cluster, error) {
	name, from, err := c.place(f, args)
	if err != nil {
		return nil, err
	}
	key := clusterKey{findingKey{name: name, settings: c.scope.Settings, private: c.scope.Private}, f.Connects}
	if ownContext(f) {
		key.function = f.OID
	}
	var found *finding
	d := description{}
	if !f.Connects {
		if found, err = c.find(f, key.findingKey); err != nil {
			return nil, err
		}
		d.version = found.version
	}
	key.private = 0 // as in PL/Proxy, only a new version has a session read its cluster again
	known := c.clusters[key]
	switch same := known != nil && known.version == d.version; {
	case same && known.generation == c.session.Layout.Generation && !from.matters(known):
		return known, nil
	case same:
		d = known.description
	case f.Connects:
		d.conninfos = []string{name}
	default:
		if err := c.describe(f, name, found, &d); err != nil {
			return nil, err
		}
	}
	built, err := c.build(f, d, from)
	if err != nil || from.matters(built) { // another call may come by the same string with a better right
		return built, err
	}
	if c.clusters == nil || len(c.clusters) >= maxClusters {
		c.clusters = map[clusterKey]*cluster{}
	}
	c.clusters[key] = built
	return built, nil
}

// matters reports whether the arguments limit where any of a cluster's strings may lead.
func (o origin) matters(c *cluster) bool {
	return (o.whole || o.words != nil) && slices.ContainsFunc(c.conninfos, func(text string) bool {
		info, err := parseConninfo(text)
		return err != nil || o.supplies(text, info)
	})
}

// place returns the name of a call's cluster, or its connection string.
func (c *Caller) place(f *plproxy.Function, args []Value) (name string, from origin, err error) {
	q := f.Place.Query
	if q == nil {
		return c.session.Charset().Lossy(f.Place.Constant), from, nil
	}
	var given column
	if from.whole = !q.IsCall && q.Arguments != nil; from.whole {
		given = column{f.Arguments[q.Arguments[0]].OID, [][]byte{args[q.Arguments[0]].Bytes}}
	} else if given, err = c.evaluate(f, q, args); err != nil {
		return "", from, err
	}
	if len(given.values) != 1 || given.oid != pgtype.TextOID || given.values[0] == nil {
		return "", from, f.Errorf("Have it give one value of type text that is not NULL.", "%s gave no cluster or connection string", f.Written(q))
	}
	name = string(given.values[0])
	for _, i := range q.Arguments {
		if f.Connects {
			from.words = append(from.words, string(args[i].Bytes))
		} else if strings.ContainsAny(name, "=/") { // they reach a cluster's strings only by way of its name
			from.words = []string{name}
		}
	}
	return name, from, nil
}

var partitionOption = regexp.MustCompile(`^(?:p|partition_)(\d+)$`)

// describe reads a cluster's partitions and options.
func (c *Caller) describe(f *plproxy.Function, name string, found *finding, d *description) error {
	var options [][][]byte
	switch {
	case found.Server:
		options = d.readServer(found)
	case found.Table != nil:
		d.tableName = found.Table
		return nil
	default:
		rows, err := c.consult(f, firstColumn("plproxy.get_cluster_partitions($1[1])"), []byte(name))
		if err != nil {
			return err
		}
		for _, row := range rows {
			if d.conninfos = append(d.conninfos, string(row[0])); row[0] == nil {
				return f.Errorf("Have it return a connection string for each.", "plproxy.get_cluster_partitions gave NULL for cluster %q", name)
			}
		}
		const config = "SELECT a::pg_catalog.text, b::pg_catalog.text FROM plproxy.get_cluster_config($1[1]) s (a, b)"
		if options, err = c.consult(f, config, []byte(name)); err != nil {
			return err
		}
	}
	for _, option := range options {
		if option[1] == nil || !d.set(strings.ToLower(string(option[0])), string(option[1])) {
			return f.Errorf("The options are connection_lifetime, query_timeout, connect_timeout, modular_mapping, and default_user, which is current_user or session_user.",
				"cluster %q has an option %q that is unknown, or whose value is not valid", name, option[0])
		}
	}
	if n := len(d.conninfos); n == 0 || !d.modular && n&(n-1) != 0 || found.Server && slices.Contains(d.conninfos, "") {
		return f.Errorf("Give it a power of two, numbered from 0, or set modular_mapping.", "cluster %q cannot have these %d partitions", name, n)
	}
	return nil
}

// readServer takes a server's partitions and login, and returns its other options.
func (d *description) readServer(found *finding) (options [][][]byte) {
	numbered := map[string]string{}
	for _, option := range found.Options {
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
	for _, option := range found.Login {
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

func (c *Caller) build(f *plproxy.Function, d description, from origin) (*cluster, error) {
	layout := c.session.Layout
	built := &cluster{description: d, generation: layout.Generation}
	who := credential{cmp.Or(d.login.user, c.user(f, &d)), d.login.password}
	byText := map[string]*Partition{}
	add := func(text string, create func() (*Partition, error)) (err error) {
		if byText[text] == nil {
			byText[text], err = create()
			built.distinct = append(built.distinct, byText[text])
		}
		built.partitions = append(built.partitions, byText[text])
		return err
	}
	for _, text := range d.conninfos {
		if err := add(text, func() (*Partition, error) { return c.partition(f, text, who, from) }); err != nil {
			return nil, err
		}
	}
	if d.tableName == nil {
		return built, nil
	}
	if built.table = layout.Relations[*d.tableName]; built.table == nil || built.table.Distribution == nil || !layout.Enabled {
		return nil, sqlerr.Unsupported("the partitions of "+d.tableName.String()+" cannot be reached",
			"Commit the call that distributes it, and run CALL shunt.enable_routing().")
	}
	for _, p := range slices.SortedFunc(slices.Values(built.table.Distribution.Partitions), func(a, b mapping.Partition) int { return a.Number - b.Number }) {
		_ = add(layout.DatabaseName(p.Target), func() (*Partition, error) { return c.targetPartition(p.Target, who, false), nil }) // it cannot fail
	}
	return built, nil
}
