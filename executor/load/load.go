// Package load divides the file of a COPY FROM among the databases that hold its table, which all run COPY at once.
//
// The router only splits the file into rows, fills in the defaults that must be evaluated once, and reads the keys.
// The databases judge the data. Rows go out in the file's order, so when one database refuses a row, letting the others
// finish what they have been given brings out any bad row that comes earlier. The error is then PostgreSQL's, at its line.
package load

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/charset"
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
	// loadMemory is what one load's line numbers and notices may take before they go to temporary files.
	loadMemory = 1 << 20
)

// A Host is the session in which a load runs.
type Host interface {
	// Conn returns the transaction's connection to one of the plan's databases.
	Conn(mapping.Database) *backend.Conn
	// Receive sends the client a CopyInResponse, and gives its messages up to and including CopyDone or CopyFail.
	Receive(response wire.Frame) iter.Seq[wire.Frame]
	// Evaluate passes count values of a default to take, in the binary format. Each is valid only during that call.
	Evaluate(values compiler.Part, count int, take func(value []byte) error) error
	// MapAtHome runs a query that gives a value for each element of the array $1.
	MapAtHome(sql string, array []byte) ([][]byte, error)
	// NextRoundRobin returns the target for the next row of a round-robin table.
	NextRoundRobin(targets mapping.Set) mapping.Database
	// ErrCopiesDiffer returns the error for two copies that have taken different numbers of rows.
	ErrCopiesDiffer(table mapping.Name, a, b mapping.Database, onA, onB int64) error
	Canceled() error
}

// A Job is a load whose databases are all in the transaction, and have no request outstanding.
type Job struct {
	*compiler.CopyIn
	Host Host
	// Statement is the COPY that each database runs.
	Statement []byte
	// HomeVersion is home's major version, by whose rules the client expects its file to be read.
	HomeVersion int
}

// A load is a job that is under way.
type load struct {
	Job
	encodings copydata.Encodings
	format    *copydata.Format
	splitter  *copydata.Splitter
	defaults  *defaulter
	placer    *placer
	batch     []copydata.Row
	// refusesMarker is true if a database might end the file at a line that is data to home.
	refusesMarker bool

	intakes []*intake
	// byDatabase indexes intakes, and latest is the one that got the last row of a distributed table.
	byDatabase []*intake
	latest     *intake
	// failed is set once a database has given up.
	failed atomic.Bool
	// fallbackErr is the error to give if no database refuses the row at which the router stopped.
	fallbackErr error
}

// Run loads the client's file, and returns the number of rows.
func Run(job Job) (int64, error) {
	l := &load{Job: job, batch: make([]copydata.Row, 0, batchRows)}
	defer l.close()
	if err := l.prepare(); err != nil {
		return 0, err
	}
	if err := l.start(); err != nil {
		return 0, err
	}
	end, err := l.read(l.response())
	for _, in := range l.intakes {
		in.finish(end)
	}
	return l.outcome(err)
}

var errMarkerEncoding = sqlerr.Unsupported("a NULL or DEFAULT marker that is not ASCII needs the file to be in the client's encoding",
	"Set client_encoding in place of ENCODING.")

// prepare does all that needs the databases' connections free.
func (l *load) prepare() (err error) {
	for db := range l.Databases.All() {
		if copydata.LooseMarker(l.Host.Conn(db).MajorVersion()) && !copydata.LooseMarker(l.HomeVersion) {
			l.refusesMarker = l.Format.Kind == copydata.CSV
		}
	}
	named := l.Encoding
	if l.Format.Kind == copydata.Binary { // its strings are always in the client's encoding
		named = ""
	}
	l.encodings = copydata.EncodingsOf(l.Host.Conn(l.Databases.Nth(0)).Reported(), named)
	if l.encodings.File != l.encodings.Client && !charset.ASCII(slices.Concat(l.Format.Null, l.Format.Default)) {
		return errMarkerEncoding
	}
	l.format = l.Format.In(l.encodings.File)
	l.splitter = copydata.NewSplitter(l.format, l.Columns, l.HomeVersion)
	l.placer = &placer{load: l}
	l.defaults, err = newDefaulter(l)
	return err
}

// start begins COPY on each database in turn, so that all loads take their locks in one order.
func (l *load) start() error {
	budget := spool.NewBudget(loadMemory)
	for db := range l.Databases.All() {
		in := &intake{db: db, conn: l.Host.Conn(db), lineSpool: budget.New(), notices: budget.New()}
		in.lines = copydata.NewLineMap(l.format, l.Table.Object, len(l.Added), in.lineSpool)
		if err := in.start(l.Statement, &l.failed); err != nil {
			return err
		}
		l.intakes = append(l.intakes, in)
	}
	l.byDatabase = make([]*intake, int(l.intakes[len(l.intakes)-1].db)+1)
	for _, in := range l.intakes {
		l.byDatabase[in.db] = in
	}
	return nil
}

// response returns the CopyInResponse for the client.
func (l *load) response() wire.Frame {
	format := wire.Text
	if l.Format.Kind == copydata.Binary {
		format = wire.Binary
	}
	body := binary.BigEndian.AppendUint16([]byte{byte(format)}, uint16(l.Columns))
	for range l.Columns {
		body = binary.BigEndian.AppendUint16(body, uint16(format))
	}
	return wire.AppendFrame(nil, wire.CopyInResponse, body)
}

var (
	copyDone    = wire.Frame(wire.AppendFrame(nil, wire.CopyDone, nil))
	copyAborted = wire.Frame(wire.AppendFrame(nil, wire.CopyFail, []byte("another database refused the statement\x00")))
)

// read passes on the client's file until it ends or goes wrong, and returns the message with which to end each COPY.
func (l *load) read(response wire.Frame) (end wire.Frame, err error) {
	end = copyDone
	for frame := range l.Host.Receive(response) {
		switch frame.Type() {
		case wire.CopyData:
			l.splitter.Feed(frame.Body())
			if l.splitter.Buffered() < batchSize {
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

func (l *load) stopped() bool { return l.fallbackErr != nil || l.failed.Load() }

// dispatch sends on all the rows that are complete.
func (l *load) dispatch() error {
	for !l.stopped() {
		rows, splitErr := l.splitter.Split(l.batch[:0])
		if len(rows) == 0 {
			return l.atLine(l.splitter.Line()+1, splitErr)
		}
		// Each step leaves out the rows from the one that it fails on.
		rows, defaultErr := l.defaults.fill(rows)
		places, placeErr := l.placer.place(rows)
		for i, db := range places {
			if err := l.send(&rows[i], db); err != nil {
				return err
			}
		}
		if err := cmp.Or(placeErr, defaultErr, l.Host.Canceled()); err != nil {
			return err
		}
	}
	return nil
}

// send gives a row to those that need it. db is its place, if it is a distributed table's.
func (l *load) send(row *copydata.Row, db mapping.Database) error {
	if l.refusesMarker && row.IsMarker() {
		return l.atLine(row.Line,
			sqlerr.Unsupported(`a target before PostgreSQL 18 would take the line \. for the end of the file`, "Quote the value."))
	}
	if row.Role == copydata.Faulty {
		l.fallbackErr = l.atLine(row.Line, sqlerr.New(pgerrcode.BadCopyFileFormat, "the COPY data cannot be split into rows",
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

// atLine gives an error of the router's the context that PostgreSQL would.
func (l *load) atLine(line int64, err error) error {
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

// outcome waits for the databases, and returns the count or the error at the earliest line.
// own is the error at which the router stopped, which comes after all the rows that it sent.
func (l *load) outcome(own error) (int64, error) {
	var earliest, lineless error
	var earliestLine int64
	for _, in := range l.intakes {
		in.wait()
		if in.err == nil {
			continue
		}
		report := *sqlerr.From(in.err)
		switch line, err := in.lines.Restate(&report, l.splitter.Line()); {
		case err != nil:
			return 0, err
		case line == 0: // such as a foreign key's, which PostgreSQL checks after the last row
			lineless = cmp.Or(lineless, in.err)
		case earliest == nil || line < earliestLine:
			earliest, earliestLine = &report, line
		}
	}
	if err := cmp.Or(l.passNotices(earliestLine), earliest, own, lineless, l.fallbackErr); err != nil {
		return 0, err
	}
	var count int64
	for i, in := range l.intakes {
		switch {
		case l.Distribution != nil || i == 0:
			count += in.count
		case in.count != count:
			return 0, l.Host.ErrCopiesDiffer(l.Table, l.intakes[0].db, in.db, count, in.count)
		}
	}
	return count, nil
}

func (l *load) close() {
	for _, in := range l.intakes {
		in.close()
	}
}
