package executor

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// batchSize and batchRows bound the rows that are handled together, so that home is asked about many at once.
	batchSize = 48 << 10
	batchRows = 4096
	// loadMemory is what one load's ledgers and notices may take before they go to temporary files.
	loadMemory = 1 << 20
)

// A load divides the client's file among some databases, which all run COPY at once.
//
// Rows go out in the file's order. So when a database refuses one, letting the others finish
// what they have been given brings out any bad row that comes earlier.
type load struct {
	*execution
	*compiler.CopyIn
	format   *copydata.Format
	splitter *copydata.Splitter
	defaults *defaulter
	placer   *placer
	batch    []copydata.Row
	// fearsMarker is true if a database might end the file at a line that is data to home.
	fearsMarker bool

	intakes []*intake
	// byDatabase indexes intakes, and latest is the one that got the last row of a distributed table.
	byDatabase []*intake
	latest     *intake
	// failed is set once a database has given up.
	failed atomic.Bool
	// suspect is the error to give if no database refuses the row at which the router stopped.
	suspect error
}

func (e *execution) copyIn(c *compiler.CopyIn) (Rows, error) {
	if db := c.Databases.Nth(0); c.Verbatim && (!c.Clock || e.session.OwnsClock(db)) {
		switch alike, err := e.readsLikeHome(db); {
		case err != nil:
			return nil, err
		case alike:
			return e.verbatim(db, true)
		}
	}
	e.session.OpenBlock()
	l := &load{execution: e, CopyIn: c, batch: make([]copydata.Row, 0, batchRows)}
	defer l.close()
	response, err := l.start()
	if err != nil {
		return nil, err
	}
	end, err := l.read(response)
	for _, in := range l.intakes {
		in.finish(end)
	}
	return l.outcome(err)
}

// readsLikeHome reports whether a database finds the end of a file where home would, whose version the client was told.
func (e *execution) readsLikeHome(db mapping.Database) (bool, error) {
	conn, err := e.session.Conn(db)
	if err != nil {
		return false, err
	}
	its, homes := majorVersion(conn.Reported()["server_version"]), majorVersion(e.session.ServerVersion())
	return copydata.LooseMarker(its) == copydata.LooseMarker(homes), nil
}

// start begins COPY on each database in turn, so that all loads take their locks in one order. It returns the response for the client.
func (l *load) start() (wire.Frame, error) {
	sql, err := l.prepare()
	if err != nil {
		return nil, err
	}
	budget := spool.NewBudget(loadMemory)
	for db := range l.Databases.All() {
		in := &intake{db: db, conn: l.session.Held(db), entries: budget.New(), notices: budget.New()}
		if err := in.start(sql, &l.failed); err != nil {
			return nil, err
		}
		l.intakes = append(l.intakes, in)
		l.byDatabase = append(append(l.byDatabase, make([]*intake, int(db)-len(l.byDatabase))...), in)
	}
	response := &pgproto3.CopyInResponse{ColumnFormatCodes: make([]uint16, l.Columns)}
	if l.Format.Kind == copydata.Binary {
		response.OverallFormat, response.ColumnFormatCodes = 1, slices.Repeat([]uint16{1}, l.Columns)
	}
	for _, in := range l.intakes {
		in.ledger = copydata.NewLedger(l.format, l.Table.Object, len(l.Added), in.entries)
	}
	return response.Encode(nil)
}

// prepare does all that needs the databases' connections free, and returns the statement that they are to run.
func (l *load) prepare() ([]byte, error) {
	if l.Lock != nil {
		if err := l.lockCopies(*l.Lock); err != nil {
			return nil, err
		}
	}
	if err := l.align(l.Databases); err != nil {
		return nil, err
	}
	version := majorVersion(l.session.ServerVersion())
	for db := range l.Databases.All() {
		if _, err := l.connFor(db); err != nil {
			return nil, err
		}
		alike, err := l.readsLikeHome(db)
		if err != nil {
			return nil, err
		}
		l.fearsMarker = l.fearsMarker || !alike && l.Format.Kind == copydata.CSV && !copydata.LooseMarker(version)
	}
	named := l.Encoding
	if l.Format.Kind == copydata.Binary { // its strings are always in the client's encoding
		named = ""
	}
	encodings := encodingsOn(l.session.Held(l.Databases.Nth(0)), named)
	if encodings.file != encodings.client && countNonASCII(slices.Concat(l.Format.Null, l.Format.Default)) > 0 {
		return nil, sqlerr.Unsupported("a NULL or DEFAULT marker that is not ASCII needs the file to be in the client's encoding",
			"Set client_encoding in place of ENCODING.")
	}
	l.format = l.Format.In(encodings.file)
	l.splitter, l.placer = copydata.NewSplitter(l.format, l.Columns, version), &placer{load: l, encodings: encodings}

	var err error
	if l.Clock {
		if l.clock, err = l.session.Clock(); err != nil {
			return nil, err
		}
	}
	if l.defaults, err = newDefaulter(l); err != nil {
		return nil, err
	}
	sql := []byte(l.SQL)
	if l.Where != nil {
		sql = l.Where.Append(sql, l.execution)
	}
	return sql, nil
}

var (
	copyDone    = wire.Frame(wire.AppendFrame(nil, wire.CopyDone, nil))
	copyAborted = wire.Frame(wire.AppendFrame(nil, wire.CopyFail, []byte("another database refused the statement\x00")))
)

// read passes on the client's file until it ends or goes wrong, and returns the message with which to end each COPY.
func (l *load) read(response wire.Frame) (end wire.Frame, err error) {
	end = copyDone
	for frame := range l.client.CopyIn(response) {
		switch frame.Type() {
		case wire.CopyData:
			if l.splitter.Feed(frame.Body()); l.splitter.Buffered() < batchSize {
				continue
			}
		case wire.CopyDone:
			l.splitter.Close()
		default:
			end = frame
		}
		if err := l.dispatch(); err != nil || l.stopped() {
			return end, err
		}
	}
	return end, nil
}

func (l *load) stopped() bool { return l.suspect != nil || l.failed.Load() }

// dispatch sends on all the rows that are complete.
func (l *load) dispatch() error {
	for !l.stopped() {
		rows, splitErr := l.splitter.Split(l.batch[:0])
		if len(rows) == 0 {
			return l.at(l.splitter.Line()+1, splitErr)
		}
		// Each step leaves out the rows from the one that it fails on.
		rows, defaultErr := l.defaults.fill(rows)
		places, placeErr := l.placer.place(rows)
		for i, db := range places {
			if err := l.send(&rows[i], db); err != nil {
				return err
			}
		}
		if err := cmp.Or(placeErr, defaultErr, l.session.Canceled()); err != nil {
			return err
		}
	}
	return nil
}

// send gives a row to those that need it. db is its place, if it is a distributed table's.
func (l *load) send(row *copydata.Row, db mapping.Database) error {
	if l.fearsMarker && row.IsMarker() {
		return l.at(row.Line, sqlerr.Unsupported(`a target before PostgreSQL 18 would take the line \. for the end of the file`, "Quote the value."))
	}
	if row.Role == copydata.Faulty {
		l.suspect = l.at(row.Line, sqlerr.New(pgerrcode.BadCopyFileFormat, "the COPY data cannot be split into rows",
			"End all lines alike, and leave any end-of-copy marker alone on the last."))
	}
	if l.Distribution != nil && row.Role == copydata.Data {
		l.latest = l.byDatabase[db]
	}
	if l.latest != nil { // only a database that has had a row knows how lines end, and so what is faulty
		return l.latest.add(row)
	}
	for _, in := range l.intakes {
		if err := in.add(row); err != nil {
			return err
		}
	}
	return nil
}

// at gives an error of the router's the context that PostgreSQL would.
func (l *load) at(line int64, err error) error {
	if err == nil {
		return nil
	}
	report := *sqlerr.From(err)
	if report.Where != "" {
		report.Where += "\n"
	}
	report.Where += fmt.Sprintf("COPY %s, line %d", l.Table.Object, line)
	return &report
}

// outcome waits for the databases. own is the error at which the router stopped, and so follows all the rows that it sent.
func (l *load) outcome(own error) (Rows, error) {
	var earliest, lineless error
	var earliestLine int64
	for _, in := range l.intakes {
		if in.wait(); in.err == nil {
			continue
		}
		report := *sqlerr.From(in.err)
		switch line, err := in.ledger.Restate(&report, l.splitter.Line()); {
		case err != nil:
			return nil, err
		case line == 0: // such as a foreign key's, which PostgreSQL checks after the last row
			lineless = cmp.Or(lineless, in.err)
		case earliest == nil || line < earliestLine:
			earliest, earliestLine = &report, line
		}
	}
	if err := cmp.Or(l.passNotices(earliestLine), earliest, own, lineless, l.suspect); err != nil {
		return nil, err
	}
	var count int64
	for i, in := range l.intakes {
		switch {
		case l.Distribution != nil || i == 0:
			count += in.count
		case in.count != count:
			return nil, l.errCopiesDiffer(l.Table, l.intakes[0].db, in.db, count, in.count)
		}
	}
	return tagOnly{copyTag(count)}, nil
}

func (l *load) close() {
	for _, in := range l.intakes {
		in.close()
	}
}
