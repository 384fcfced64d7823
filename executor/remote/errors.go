package remote

import (
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/sqlerr"
)

var errStatementTimeout = sqlerr.New(pgerrcode.QueryCanceled, "canceling statement due to statement timeout", "")

var errQueryTimeout = errors.New("query timeout")

func errTooLarge(f *plproxy.Function) error {
	return sqlerr.New(pgerrcode.ProgramLimitExceeded, fmt.Sprintf("PL/Proxy function %s gives more rows than the router may gather", f),
		"Filter them on the partitions, or fetch them in several calls.")
}

// remoteReport words a partition's error or notice as PL/Proxy does, which clients may rely on.
func (x *exchange) remoteReport(p *Partition, report *pgconn.PgError) *pgconn.PgError {
	prefixed := func(prefix, text string) string {
		if text == "" {
			return ""
		}
		return prefix + text
	}
	passed := *report
	origin := x.session.Charset().Lossy(fmt.Sprintf("%s: [%s] REMOTE ", x.function, p.database))
	passed.Message = origin + report.Severity + ": " + report.Message
	passed.Detail, passed.Hint = prefixed("Remote detail: ", report.Detail), prefixed("Remote hint: ", report.Hint)
	passed.Where, passed.Position = prefixed("Remote context: ", report.Where), 0
	return &passed
}

func (x *exchange) errConnect(p *Partition, err error) error {
	if report := sqlerr.From(err); report.Code == pgerrcode.TooManyConnections && report.Routine == "" { // the pool's own
		return report
	}
	cause := sqlerr.From(mapping.ErrUnreachable(p.Name, err)).Message
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		cause = refusal.Message
	}
	return x.function.Errorf("Check that its server is running, and the connection string or the user mapping.",
		"cannot connect to partition %s: %s", p.Name, cause)
}

func (x *exchange) errQuery(p *Partition, err error, conn *pool.Conn) error {
	report := sqlerr.From(err)
	switch {
	case errors.Is(err, errQueryTimeout):
		return x.function.Errorf("Raise the cluster's query_timeout. The call was canceled, but may have committed.",
			"query timeout on partition %s", p.Name)
	case errors.Is(err, conn.Broken()):
		return x.function.Errorf("Check that its server is running. The call may have committed.", "%s: %s", report.Message, report.Detail)
	case report.Routine == "": // the router's own
		return report
	}
	return x.remoteReport(p, report)
}

func errConninfo(f *plproxy.Function, cause error) error {
	return f.Errorf("Give the host, port, database, user and password in the string itself. "+
		"The router reads no service, password or key file for it.",
		"a connection string is not valid: %v", cause)
}

func errArgument(f *plproxy.Function, why string) error {
	const message = "PL/Proxy function %s: a connection string that comes from an argument may reach only a registered target, and %s"
	return sqlerr.New(pgerrcode.InsufficientPrivilege, fmt.Sprintf(message, f, why),
		"Give the host, port and dbname as shunt.targets shows them, or register the database with shunt.add_target. "+
			"Or have a function look the string up in a table, using the argument only in WHERE.")
}

func errNullHash(f *plproxy.Function) error {
	return f.Errorf("Pass a value that is not NULL, or declare the function STRICT.", "the hash of RUN ON is NULL")
}
