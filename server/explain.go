package server

import (
	"context"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/explain"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/session"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// Explain returns where a statement would run for home's own login, without running it. Parameters may be left out.
func (s *Server) Explain(ctx context.Context, sql string, params []string) (*explain.Report, error) {
	if strings.ContainsRune(sql, 0) {
		return nil, sqlerr.New(pgerrcode.CharacterNotInRepertoire, "the statement contains a zero byte", "Save it as UTF-8.")
	}
	home, err := pgconn.ConnectConfig(ctx, s.cluster.Home)
	if err != nil {
		return nil, err
	}
	defer home.Close(ctx)
	own := session.Login{Dial: func(ctx context.Context, base *pgconn.Config) (*pgconn.HijackedConn, error) {
		conn, err := pgconn.ConnectConfig(ctx, base)
		if err != nil {
			return nil, err
		}
		return conn.Hijack()
	}}
	sess, err := s.cluster.Open(ctx, own, home, s.cluster.Home.RuntimeParams, noClient{})
	if err != nil {
		return nil, err
	}
	defer sess.Close()

	x := s.engine.NewExecutor(sess, &client{})
	var st executor.Statement
	if err := x.Scan(&st, []byte(sql)); err != nil {
		return nil, err
	}
	if spans, err := parser.Split(&st.Shape); err == nil && len(spans) != 1 {
		return nil, sqlerr.New(pgerrcode.SyntaxError, "exactly one statement can be explained", "Give one statement.")
	}
	if err := x.Prepare(&st); err != nil {
		return nil, err
	}
	description, err := x.Describe(&st)
	if err != nil {
		return nil, err
	}
	if len(params) > len(description.Params) {
		return nil, sqlerr.New(pgerrcode.SyntaxError, "more values were given than the statement has parameters",
			"Give one for each of $1, $2 and so on.")
	}
	var opts executor.Options
	for _, param := range params {
		opts.Params = append(opts.Params, backend.Param{Value: []byte(param)})
	}
	return x.Report(&st, opts)
}

// noClient drops the notices of a session that has no client.
type noClient struct{}

func (noClient) Notice(wire.Frame)     {}
func (noClient) Warn(*pgconn.PgError)  {}
func (noClient) Parameter(_, _ string) {}
