package backend

import (
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/wire"
)

// maxPrepared bounds the statements that stay prepared on one connection.
const maxPrepared = 500

// A PlanKey is what, besides its text, went into a prepared statement. One that was prepared under another key is prepared again.
type PlanKey struct {
	// Generation counts changes to the definitions that all see, and Private to those of one session.
	Generation, Private uint64
	// Reading stands for the settings under which its text was read.
	Reading guc.Digest
	// Epoch is zero if the client asked for a prepared statement. If the router chose to prepare it,
	// Epoch changes now and then, so that the plan follows its tables' growth.
	Epoch int64
}

// preparedStatements tracks what the server has prepared, by the hash of its SQL and of how that is read.
type preparedStatements struct {
	byHash map[uint64]*preparedStatement
	count  int
	// recent holds the hashes of some statements that ran unnamed. One that the router chose to prepare is kept only
	// on its second use, so that rare ones do not push out the others.
	recent [256]uint64
	// unconfirmed holds the hash of each Parse that the server has not answered, or zero for an unnamed one.
	unconfirmed []uint64
	// unreliable is true if a user's code may deallocate statements without the router's knowledge.
	unreliable bool
}

type preparedStatement struct {
	name, sql string
	key       PlanKey
	types     []uint32
}

var seed = maphash.MakeSeed()

// StopPreparing has the connection do without named statements from now on, since code may deallocate them.
func (c *Conn) StopPreparing() { c.prepared.unreliable = true }

// prepare returns the name of a request's statement, and has the server parse it if need be.
func (c *Conn) prepare(r *Request) string {
	p := &c.prepared
	if r.Plan == (PlanKey{}) || p.unreliable {
		return c.writeParse("", 0, r.SQL, r.Types)
	}
	hash := maphash.Bytes(seed, r.SQL) ^ maphash.Comparable(seed, r.Plan.Reading)
	old := p.byHash[hash]
	switch recent := &p.recent[hash%uint64(len(p.recent))]; {
	case old != nil && old.key == r.Plan && old.sql == string(r.SQL) && slices.Equal(old.types, r.Types):
		return old.name
	case old == nil && r.Plan.Epoch != 0 && *recent != hash:
		*recent = hash
		return c.writeParse("", 0, r.SQL, r.Types)
	case old == nil && len(p.byHash) >= maxPrepared:
		old = p.evict()
	case p.byHash == nil:
		p.byHash = map[uint64]*preparedStatement{}
	}
	if old != nil {
		c.CloseStatement(old.name)
	}
	p.count++
	p.byHash[hash] = &preparedStatement{
		name: "pgshunt " + strconv.Itoa(p.count), sql: string(r.SQL), key: r.Plan, types: slices.Clone(r.Types),
	}
	return c.writeParse(p.byHash[hash].name, hash, r.SQL, r.Types)
}

func (c *Conn) writeParse(name string, hash uint64, sql []byte, types []uint32) string {
	c.out.Begin(wire.Parse).CString(name).Text(c.encode(sql)).OIDs(types).End()
	c.prepared.unconfirmed = append(c.prepared.unconfirmed, hash)
	return name
}

// evict forgets a statement at random.
func (p *preparedStatements) evict() *preparedStatement {
	for hash, victim := range p.byHash {
		delete(p.byHash, hash)
		return victim
	}
	return nil
}

func (p *preparedStatements) confirm() { p.unconfirmed = slices.Delete(p.unconfirmed, 0, 1) }

func (p *preparedStatements) dropUnconfirmed() {
	for _, hash := range p.unconfirmed {
		delete(p.byHash, hash)
	}
	p.unconfirmed = p.unconfirmed[:0]
}

func (p *preparedStatements) forget() { clear(p.byHash) }

// CloseStatement closes a statement along with the next request.
func (c *Conn) CloseStatement(name string) {
	c.out.Begin(wire.Close).Byte(wire.Statement).CString(name).End()
}
