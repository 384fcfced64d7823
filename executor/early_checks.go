package executor

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// explainEarlyCheck replaces the error of a CTE that ran by itself, if the rest of the statement might have mended the violation.
func (e *execution) explainEarlyCheck(err error) error {
	if err == nil {
		return nil
	}
	report := sqlerr.From(err)
	if !pgerrcode.IsIntegrityConstraintViolation(report.Code) || !slices.Contains(e.query.EarlyChecks, report.ConstraintName) {
		return err
	}
	refusal := sqlerr.Unsupported(
		fmt.Sprintf("foreign key %q is violated when a CTE ends, and the router cannot put off its check until the statement does",
			report.ConstraintName),
		"Send the writes as separate statements, in an order that keeps the foreign key, or make it DEFERRABLE INITIALLY DEFERRED.")
	refusal.Detail = report.Detail
	return refusal
}
