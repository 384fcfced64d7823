package mapping

import (
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// GuardSetting lets statements reach a twin when it is "on". It is for DDL, and only with SET LOCAL:
// a plan that is cached meanwhile reads the twin as empty from then on.
const GuardSetting = "shunt.pass_guards"

// Outdated reports whether err comes from a twin's guard or a target's fence.
// Either may mean that the statement was planned by a layout that has since changed.
func Outdated(err error) bool {
	sqlErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && sqlErr.ConstraintName != proxyGuard && sqlErr.Code == guardCodes[sqlErr.ConstraintName]
}

// proxyGuard is what the error of a PL/Proxy function that was called at home names.
const proxyGuard = "shunt_plproxy"

// guardCodes holds the SQLSTATEs of the guards and the fence, by the constraint that their errors name.
var guardCodes = map[string]string{
	"shunt_twin":           pgerrcode.FeatureNotSupported,
	proxyGuard:             pgerrcode.FeatureNotSupported,
	"shunt_layout_version": pgerrcode.SerializationFailure,
}

// RestoreCode gives the error of a guard or a fence its proper SQLSTATE. See shunt.uncaught.
func RestoreCode(report *pgconn.PgError) {
	if code, ok := guardCodes[report.ConstraintName]; ok && report.Code == pgerrcode.AssertFailure {
		report.Code = code
	}
}

// ErrNotAccepted says that db does not accept this router's statements for a schema.
func (s *Snapshot) ErrNotAccepted(schema string, db Database) error {
	if err := s.WrongFormat[db]; err != nil {
		return err
	}
	return ErrNotAccepted(schema, s.DatabaseName(db), s.RouterID)
}

// ErrNotAccepted says that a target does not accept a router's statements for a schema.
func ErrNotAccepted(schema, target, routerID string) error {
	return sqlerr.New(pgerrcode.InsufficientPrivilege,
		fmt.Sprintf("target %q does not accept statements for schema %q", target, schema),
		fmt.Sprintf("On %s, run CALL shunt.accept_mapping(%s, %s).", target, quote.Literal(schema), quote.Literal(routerID)))
}

// ErrUnreachable says that the database with this name did not answer. The cause may be nil.
func ErrUnreachable(name string, cause error) error {
	message, hint := fmt.Sprintf("target %q is unreachable", name),
		"Check that its server is running, and that the address in shunt.targets is right. Then retry."
	if name == HomeName {
		message, hint = "home is unreachable", "Check that its server is running, and that --home is right. Then retry."
	}
	if cause != nil {
		message += ": " + rootCause(cause)
	}
	return sqlerr.New(pgerrcode.SQLClientUnableToEstablishSQLConnection, message, hint)
}

// rootCause leaves out the wrappers, which repeat the address and may quote a conninfo.
func rootCause(err error) string {
	if sqlErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return sqlErr.Message
	}
	if _, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		return "its conninfo is not valid"
	}
	for {
		switch wrapper := err.(type) { //nolint:errorlint // this is the unwrapping
		case interface{ Unwrap() []error }:
			err = wrapper.Unwrap()[0]
		case interface{ Unwrap() error }:
			if wrapper.Unwrap() == nil {
				return err.Error()
			}
			err = wrapper.Unwrap()
		default:
			return err.Error()
		}
	}
}

// ErrNoSuchTarget says that a target has left the layout.
func ErrNoSuchTarget(db Database) error {
	return sqlerr.New(pgerrcode.UndefinedObject, fmt.Sprintf("target number %d has been removed", db), "Retry the transaction.")
}
