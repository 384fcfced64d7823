package wire

import (
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// Report decodes an ErrorResponse or a NoticeResponse.
func (f Frame) Report() *pgconn.PgError {
	var report pgproto3.ErrorResponse
	_ = report.Decode(f.Body()) // the fields before a malformed one are still the best there is to tell
	return pgconn.ErrorResponseToPgError(&report)
}

// Error sends an ErrorResponse.
func (w *Writer) Error(e *pgconn.PgError) { w.Message(response(e)) }

// Notice sends a NoticeResponse.
func (w *Writer) Notice(e *pgconn.PgError) { w.Message((*pgproto3.NoticeResponse)(response(e))) }

func response(e *pgconn.PgError) *pgproto3.ErrorResponse {
	return &pgproto3.ErrorResponse{
		Severity: e.Severity, SeverityUnlocalized: e.SeverityUnlocalized, Code: e.Code,
		Message: e.Message, Detail: e.Detail, Hint: e.Hint,
		Position: e.Position, InternalPosition: e.InternalPosition, InternalQuery: e.InternalQuery, Where: e.Where,
		SchemaName: e.SchemaName, TableName: e.TableName, ColumnName: e.ColumnName,
		DataTypeName: e.DataTypeName, ConstraintName: e.ConstraintName,
		File: e.File, Line: e.Line, Routine: e.Routine,
	}
}
