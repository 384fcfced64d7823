package remote

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/endpoint"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
)

// A Partition is a database that a call can run in, and the login for it. It belongs to one session.
type Partition struct {
	// Name is a target's, or else an address.
	Name string
	// Target is Home unless the database is a target.
	Target   mapping.Database
	database string
	// settings holds those that its connection string asks for.
	settings map[string]string

	key  groupKey
	dial pool.Dialer
	// last is the connection that the session had last, which needs no reset for it.
	last *pool.Conn
}

// A groupKey says which connections can stand in for each other. It holds no secret.
type groupKey struct {
	route  string
	target *pgconn.Config // set if the route is a target's own
	login  login.Key
}

// A credential is who to log in as. The password may be empty.
type credential struct{ user, password string }

// partition reads a connection string. If it names no user, it takes the fallback.
// If the caller may have written any of it, it may reach only a target.
func (c *Caller) partition(f *plproxy.Function, text string, fallback credential, fromArgument bool) (*Partition, error) {
	info, err := parseConninfo(text)
	if err != nil {
		return nil, errConninfo(f, err)
	}
	if err := info.check(fromArgument); err != nil && fromArgument {
		return nil, errArgument(f, err.Error())
	} else if err != nil {
		return nil, errConninfo(f, err)
	}
	who := credential{info["user"], info["password"]}
	if who.user == "" {
		who = credential{fallback.user, cmp.Or(fallback.password, who.password)}
	}
	home := c.session.Home
	info["host"] = cmp.Or(info["hostaddr"], info["host"])
	if info["host"] == "" { // libpq would look beside the function's own database
		info["host"], info["port"] = home.Host, cmp.Or(info["port"], strconv.Itoa(int(home.Port)))
	}
	info["port"], info["dbname"] = cmp.Or(info["port"], "5432"), cmp.Or(info["dbname"], who.user)
	settings, err := info.settings()
	if err != nil {
		return nil, errConninfo(f, err)
	}

	target, known := c.targetAt(info)
	if fromArgument {
		if target == mapping.Home {
			return nil, errArgument(f, "it leads to no target")
		}
		if !c.session.Layout.Accepts(target) {
			return nil, c.session.Layout.ErrNotAccepted("public", target)
		}
		p := c.targetPartition(target, who, who.user != fallback.user)
		p.settings = settings
		return p, nil
	}
	p := &Partition{
		Name: net.JoinHostPort(info["host"], info["port"]) + "/" + info["dbname"], Target: target, database: info["dbname"],
		settings: settings, key: groupKey{route: info.route()},
	}
	if target != mapping.Home {
		p.Name = c.session.Layout.DatabaseName(target)
	}
	config, err := pgconn.ParseConfig(p.key.route)
	if err != nil {
		return nil, errConninfo(f, errors.New("one of its values is not valid"))
	}
	c.logIn(p, config, who, known)
	return p, nil
}

// targetAt returns the target that a string leads to, or Home. The server is known if it is home's or a target's.
func (c *Caller) targetAt(info conninfo) (target mapping.Database, known bool) {
	serves := func(config *pgconn.Config) bool {
		return strings.EqualFold(config.Host, info["host"]) && strconv.Itoa(int(config.Port)) == info["port"]
	}
	for db, t := range c.session.Layout.Targets {
		known = known || serves(t.Config)
		if serves(t.Config) && endpoint.Database(t.Config) == info["dbname"] {
			return db, true
		}
	}
	return mapping.Home, known || serves(c.session.Home)
}

// targetPartition returns a target as a partition. If mustProve, the server must check a password, even where it would trust the router.
func (c *Caller) targetPartition(db mapping.Database, who credential, mustProve bool) *Partition {
	target := c.session.Layout.Targets[db]
	config := target.Config
	p := &Partition{Name: target.Name, Target: db, database: endpoint.Database(config), key: groupKey{target: config}}
	if mustProve {
		config, p.key.route = config.Copy(), "proved"
		config.RequireAuth = "scram-sha-256,md5,password"
	}
	c.logIn(p, config, who, true)
	if !mustProve && p.key.login == c.session.Login().Key {
		p.dial = c.session.TargetDialer(db)
	}
	return p
}

// logIn says how to connect to a partition. The client's own proof serves only for its own role, on a server that is known.
func (c *Caller) logIn(p *Partition, config *pgconn.Config, who credential, known bool) {
	if own := c.session.Login(); known && who == (credential{user: own.Role}) {
		p.key.login, p.dial = own.Key, func(ctx context.Context) (*pgconn.HijackedConn, error) { return own.Dial(ctx, config) }
		return
	}
	id := login.WithPassword(who.user, who.password)
	p.key.login = id.Key()
	p.dial = func(ctx context.Context) (*pgconn.HijackedConn, error) { return login.Dial(ctx, config, id, nil) }
}
