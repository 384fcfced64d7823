package remote

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"
	"unique"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/wire"
)

// A Caller makes one session's calls. It belongs to the session's goroutine.
type Caller struct {
	directory *Directory
	session   *session.Session
	querier   Querier
	budget    *spool.Budget
	// maxResult bounds the bytes of one call's rows.
	maxResult int64

	clusters map[clusterKey]*cluster
	made     uint64
	// ctx ends when the current statement is canceled or has run out of time, and scope is what it was compiled under.
	ctx   context.Context
	scope Scope
	// depth counts the calls under way, since the function of RUN ON may be a PL/Proxy function too.
	depth int

	// These are reused, so that a call allocates little.
	chosen [1]*Partition
	buffer [64]byte
	read   pool.SharedRead
	leader leader
}

// A Scope is what decides the meaning of names in a session.
type Scope struct {
	Settings unique.Handle[string]
	Private  uint64
}

// NewCaller returns the caller for a session.
func (d *Directory) NewCaller(s *session.Session, query Querier, budget *spool.Budget, maxResult int64) *Caller {
	return &Caller{directory: d, session: s, querier: query, budget: budget, maxResult: maxResult}
}

// Made counts the requests that may have committed on a partition. A statement during which it grew cannot be tried again.
func (c *Caller) Made() uint64 {
	if c == nil {
		return 0
	}
	return c.made
}

// Begin precedes the calls of a statement that began at some time, and end must follow them.
func (c *Caller) Begin(scope Scope, began time.Time) (end func()) {
	if c.depth > 0 {
		return func() {}
	}
	c.ctx, c.scope = c.session.Context(), scope
	setting, _ := c.session.Settings().Get("statement_timeout")
	if setting == "" || setting == "0" {
		return func() {}
	}
	milliseconds, _ := strconv.Atoi(setting) // as pg_settings gives it
	c.ctx, end = context.WithDeadlineCause(c.ctx, began.Add(time.Duration(milliseconds)*time.Millisecond), errStatementTimeout)
	return end
}

// A Passthrough asks for a call's rows in a form that can go to the client as it is.
type Passthrough struct {
	// Outputs holds the position in the result of each of the client's columns, and Formats their formats.
	Outputs []int
	Formats wire.Formats
}

const maxDepth = 16

// Call makes a call. With no passthrough, or if that is not possible, the values are text that reads back exactly.
// The answer must be closed. It is nil if the function is strict and an argument is NULL.
func (c *Caller) Call(f *plproxy.Function, args []Value, passthrough *Passthrough) (*Answer, error) {
	if err := c.checkRight(f); err != nil {
		return nil, err
	}
	if f.Strict && slices.ContainsFunc(args, func(v Value) bool { return v.Bytes == nil }) {
		return nil, nil
	}
	if c.depth >= maxDepth {
		return nil, f.Errorf("Have RUN ON, CLUSTER and CONNECT call functions that do not come back to this one.",
			"calls are nested too deeply")
	}
	c.depth++
	defer func() { c.depth-- }()
	cl, shares, err := c.route(f, args)
	if err != nil {
		return nil, err
	}
	mayDiffer := len(shares) > 1 && f.Select != nil // some partitions' rows might pass through and others' not
	if passthrough != nil && (f.ConvertedAtHome() || mayDiffer && !c.textServes(passthrough)) {
		passthrough = nil
	}
	x := &exchange{Caller: c, function: f, cluster: cl, passthrough: passthrough}
	x.runAll(shares)
	answer := &Answer{shares: shares, void: f.Result.OID == plproxy.Void}
	if err := c.check(f, answer); err != nil {
		answer.Close()
		return nil, err
	}
	return answer, nil
}

// route finds a call's cluster, and divides the call among the partitions.
func (c *Caller) route(f *plproxy.Function, args []Value) (*cluster, []share, error) {
	if err := context.Cause(c.ctx); err != nil {
		return nil, nil, err
	}
	cl, err := c.cluster(f, args)
	if err != nil {
		return nil, nil, err
	}
	shares, err := c.divide(f, cl, args)
	if err == nil && cl.table != nil {
		err = c.checkTargets(f, cl.table.Name, shares)
	}
	return cl, shares, err
}

// checkTargets makes sure that a distributed table's targets can run a call, and waits until they hold only their own rows.
func (c *Caller) checkTargets(f *plproxy.Function, table mapping.Name, shares []share) error {
	layout := c.session.Layout
	for i := range shares {
		if target := shares[i].Target; !layout.Accepting[table.Schema].Has(target) && layout.Up.Has(target) {
			return layout.ErrNotAccepted(table.Schema, target)
		}
	}
	oneKey := f.Run == plproxy.RunHash && len(shares) <= 1
	if strays := layout.Strays[table]; !oneKey && !strays.Empty() { // it could meet rows that a move has left behind
		return c.session.AwaitSweep(table, strays)
	}
	return nil
}

// check passes on what the partitions said, and finds the first fault in it.
func (c *Caller) check(f *plproxy.Function, answer *Answer) (err error) {
	rows := 0
	for i := range answer.shares {
		s := &answer.shares[i]
		for _, notice := range s.notices {
			c.session.Warn(notice)
		}
		if s.committed {
			c.made++
		}
		rows, err = rows+s.rows, cmp.Or(err, s.err)
	}
	switch {
	case err != nil:
		return cmp.Or(context.Cause(c.ctx), err)
	case !f.Set && rows != 1:
		wrong := f.Errorf("Declare it RETURNS SETOF, or have the query give one row.", "it returns one row, and its query gave %d", rows)
		wrong.Code = pgerrcode.TooManyRows
		if rows == 0 {
			wrong.Code = pgerrcode.NoDataFound
		}
		return wrong
	}
	for i := range answer.shares {
		if s := &answer.shares[i]; s.rows > 0 && s.mismatch != "" {
			return f.Errorf("Have the query give the function's columns, under their names.", "%s", s.mismatch)
		}
	}
	return nil
}

// A Route is where a call would run.
type Route struct {
	// Partitions is nil if even the cluster depends on what has yet to be computed.
	Partitions []*Partition
	// Exact is false if it runs on only some of them.
	Exact bool
}

// Predict returns where a call would run, and has no effect. The arguments are nil if they are not known.
func (c *Caller) Predict(f *plproxy.Function, args []Value) (Route, error) {
	if q := f.Place.Query; q != nil && (args == nil || q.IsCall) {
		return Route{}, nil
	}
	cl, err := c.cluster(f, args)
	if err != nil {
		return Route{}, err
	}
	switch {
	case f.Run == plproxy.RunHash && args != nil:
		if p, ok := c.chooseDirectly(f, cl, args); ok {
			return Route{[]*Partition{p}, true}, nil
		}
	case f.Run == plproxy.RunAll, f.Run == plproxy.RunNumber:
		chosen, err := c.choose(f, cl, args)
		return Route{slices.Clone(chosen), true}, err
	}
	return Route{cl.distinct, len(cl.distinct) == 1}, nil
}
