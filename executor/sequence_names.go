package executor

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/wire"
)

const regclassOID = 2205

// nameTypes holds the types by which a parameter can name a sequence.
var nameTypes = map[uint32]string{regclassOID: "regclass", pgtype.TextOID: "text", pgtype.VarcharOID: "varchar"}

// resolveSequenceNames puts into the text the parameters that name sequences, as in nextval($1), since the names decide the plan.
func (e *execution) resolveSequenceNames() error {
	named := e.query.Plan.Effects.SequenceParams
	if named == nil || len(e.session.Layout.Relations) == 0 {
		return nil
	}
	sources := map[int]string{}
	for _, i := range named {
		if i >= len(e.Params) { // it is only explained
			return nil
		}
		param, oid := e.Params[i], e.query.Script.Params[i]
		if param.Value != nil && nameTypes[oid] != "" && (param.Format == wire.Text || oid != regclassOID) {
			sources[i] = quote.Literal(string(e.session.Charset().Decode(param.Value))) + "::pg_catalog." + nameTypes[oid]
		}
	}
	if len(sources) == 0 {
		return nil
	}
	return withoutPosition(e.continueWith(e.st.WithParams(sources)))
}
