package remote

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/plproxy"
	"github.com/pgshunt/pgshunt/wire"
)

// A Value is an argument. Its Type is as home knows it, and nil Bytes are NULL.
type Value struct {
	Format wire.Format
	Type   uint32
	Bytes  []byte
}

// TakesBinary reports whether a function's arguments may be binary. Those from which home finds a cluster or a hash must be text.
func TakesBinary(f *plproxy.Function) bool {
	return f.Place.Query == nil && (f.Run != plproxy.RunHash || f.Direct != nil && !ownContext(f))
}

// A share is the part of a call that one partition runs.
type share struct {
	*Partition
	args []Value
	result
}

// divide returns the shares of a call, in the order in which their partitions were first chosen.
func (c *Caller) divide(f *plproxy.Function, cl *cluster, args []Value) ([]share, error) {
	if f.Split == nil {
		chosen, err := c.choose(f, cl, args)
		shares := make([]share, len(chosen))
		for i, p := range chosen {
			shares[i] = share{Partition: p, args: args}
		}
		return shares, err
	}
	arrays := make([][][]byte, len(f.Split))
	for i, argument := range f.Split {
		var err error
		if arrays[i], err = splitArray(args[argument].Bytes, f.Arguments[argument].Delimiter[0], c.session.Charset()); err != nil {
			return nil, f.Errorf("Pass arrays of one dimension.", "%v", err)
		} else if len(arrays[i]) != len(arrays[0]) {
			return nil, f.Errorf("Pass arrays of one length.",
				"the arrays to split have %d and %d elements", len(arrays[0]), len(arrays[i]))
		}
	}
	choose := func(_ int, row []Value) ([]*Partition, error) { return c.choose(f, cl, row) }
	if f.Run == plproxy.RunHash && f.Direct == nil && len(arrays[0]) > 0 &&
		slices.ContainsFunc(f.Hash.Arguments, func(i int) bool { return slices.Contains(f.Split, i) }) {
		hashes, err := c.evaluateSplit(f, args, len(arrays[0]))
		if err != nil {
			return nil, err
		}
		choose = func(n int, _ []Value) ([]*Partition, error) { return c.partitionsFor(f, cl, hashes[n]) }
	}
	return c.deal(f, args, arrays, choose)
}

// A chooser returns the partitions for element n of the split arrays, given the arguments with that element in place of each.
type chooser func(n int, row []Value) ([]*Partition, error)

// deal gives each partition the elements of the split arrays for which it is chosen.
func (c *Caller) deal(f *plproxy.Function, args []Value, arrays [][][]byte, choose chooser) (shares []share, _ error) {
	dealt, row := map[*Partition][][][]byte{}, slices.Clone(args)
	for n := range arrays[0] {
		for i, argument := range f.Split {
			row[argument] = Value{Type: f.HashType(argument).OID, Bytes: arrays[i][n]}
		}
		chosen, err := choose(n, row)
		if err != nil {
			return nil, err
		}
		for _, p := range chosen {
			if dealt[p] == nil {
				dealt[p], shares = make([][][]byte, len(arrays)), append(shares, share{Partition: p, args: slices.Clone(args)})
			}
			for i := range arrays {
				dealt[p][i] = append(dealt[p][i], arrays[i][n])
			}
		}
	}
	for _, s := range shares {
		for i, argument := range f.Split {
			s.args[argument].Bytes = joinArray(dealt[s.Partition][i], f.Arguments[argument].Delimiter[0], c.session.Charset())
		}
	}
	return shares, nil
}

// choose returns the partitions that RUN ON gives, each once. The result is valid until the next call.
func (c *Caller) choose(f *plproxy.Function, cl *cluster, args []Value) ([]*Partition, error) {
	one := func(p *Partition) []*Partition { return append(c.chosen[:0], p) }
	switch f.Run {
	case plproxy.RunAll:
		return cl.distinct, nil
	case plproxy.RunAny:
		return one(cl.partitions[rand.IntN(len(cl.partitions))]), nil
	case plproxy.RunNumber:
		if f.Number >= len(cl.partitions) {
			return nil, f.Errorf("Partitions are numbered from 0.", "there is no partition %d among %d", f.Number, len(cl.partitions))
		}
		return one(cl.partitions[f.Number]), nil
	case plproxy.RunHash:
	}
	if p, ok := c.chooseDirectly(f, cl, args); ok {
		return one(p), nil
	}
	return c.chooseAtHome(f, cl, args)
}

// key reads a value as a key of a family, if the router can by itself. It is valid until the next.
func (c *Caller) key(family datum.Family, v Value) (key []byte, ok bool) {
	switch {
	case v.Bytes == nil, family == datum.Text && !c.session.SameEncoding() && !charset.ASCII(v.Bytes):
		return nil, false
	case v.Format == wire.Binary:
		return family.AppendBinary(c.buffer[:0], v.Type, v.Bytes)
	}
	return family.AppendText(c.buffer[:0], v.Bytes)
}

// takesKey reports whether values of a family are keys of the cluster's table, rather than hashes.
func (cl *cluster) takesKey(family datum.Family) bool {
	return cl.table != nil && cl.table.Distribution.Family == family && family != 0
}

// chooseDirectly places a call with no trip to home, if it can.
func (c *Caller) chooseDirectly(f *plproxy.Function, cl *cluster, args []Value) (*Partition, bool) {
	h := f.Direct
	if h == nil {
		return nil, false
	}
	key, ok := c.key(h.Family, args[h.Argument])
	switch {
	case !ok:
	case cl.takesKey(h.Family):
		return cl.onTarget(cl.table.Distribution.Place(key)), true
	case h.Function == "hashtext":
		return cl.byHash(int64(int32(h.Family.HashText(key))))
	case h.Function == "hashint":
		return cl.byHash(int64(int32(datum.HashInteger(int64(binary.BigEndian.Uint64(key))))))
	case h.Family == datum.Integer:
		return cl.byHash(int64(binary.BigEndian.Uint64(key)))
	}
	return nil, false
}

func (cl *cluster) onTarget(db mapping.Database) *Partition {
	return cl.distinct[slices.IndexFunc(cl.distinct, func(p *Partition) bool { return p.Target == db })]
}

// byHash returns the partition for a hash. It reports false for a table whose rows are not placed by such hashes.
func (cl *cluster) byHash(hash int64) (*Partition, bool) {
	n := int64(len(cl.partitions))
	switch {
	case cl.table == nil && cl.modular:
		return cl.partitions[max(hash%n, -(hash%n))], true
	case cl.table == nil:
		return cl.partitions[hash&(n-1)], true
	case cl.table.Distribution.Method == mapping.HashText:
		for _, p := range cl.table.Distribution.Partitions {
			if uint64(uint32(hash))%p.Modulus == p.Remainder {
				return cl.onTarget(p.Target), true
			}
		}
	}
	return nil, false
}

func (c *Caller) chooseAtHome(f *plproxy.Function, cl *cluster, args []Value) ([]*Partition, error) {
	if f.Direct != nil && cl.takesKey(f.Direct.Family) {
		return c.placeAtHome(f, cl, args)
	}
	hashes, err := c.evaluate(f, f.Hash, args)
	if err != nil {
		return nil, err
	}
	return c.partitionsFor(f, cl, hashes)
}

// partitionsFor returns the partitions for what RUN ON gave, each once.
func (c *Caller) partitionsFor(f *plproxy.Function, cl *cluster, hashes column) (chosen []*Partition, _ error) {
	family, _ := datum.FamilyOf(hashes.oid)
	for _, value := range hashes.values {
		if value == nil {
			return nil, errNullHash(f)
		}
		p, err := c.partitionFor(f, cl, family, Value{Type: hashes.oid, Bytes: value})
		if err != nil {
			return nil, err
		}
		if !slices.Contains(chosen, p) {
			chosen = append(chosen, p)
		}
	}
	if len(hashes.values) != 1 && !f.Set {
		return nil, f.Errorf("Declare the function RETURNS SETOF.",
			"RUN ON gave %d hashes, and the function returns one row", len(hashes.values))
	}
	return chosen, nil
}

// partitionFor returns the partition for a value that RUN ON gave.
func (c *Caller) partitionFor(f *plproxy.Function, cl *cluster, family datum.Family, v Value) (*Partition, error) {
	key, readable := c.key(family, v)
	var number int64
	if family == datum.Integer {
		number = int64(binary.BigEndian.Uint64(key))
		isNumber := cl.table != nil && strings.HasPrefix(strings.ToLower(f.Hash.Parts[0]), "shunt.partition_of")
		if isNumber && 0 <= number && number < int64(len(cl.partitions)) {
			return cl.partitions[number], nil
		}
		if p, ok := cl.byHash(number); ok {
			return p, nil
		}
	}
	switch {
	case cl.table == nil:
		return nil, f.Errorf("Wrap it in a function such as hashtext.", "the hash of RUN ON must be a smallint, an integer or a bigint")
	case !cl.takesKey(family) || family == datum.Integer && strings.Contains(strings.ToLower(f.Hash.Parts[0]), "hash"):
		return nil, f.Errorf("Have RUN ON give the key itself.", "RUN ON gives no key of %s", cl.table.Name)
	case readable:
		return cl.onTarget(cl.table.Distribution.Place(key)), nil
	}
	return c.placeKey(cl, v)
}

// placeAtHome places a call whose key is an argument that the router cannot read.
func (c *Caller) placeAtHome(f *plproxy.Function, cl *cluster, args []Value) ([]*Partition, error) {
	if args[f.Direct.Argument].Bytes == nil {
		return nil, errNullHash(f)
	}
	p, err := c.placeKey(cl, args[f.Direct.Argument])
	return []*Partition{p}, err
}

func (c *Caller) placeKey(cl *cluster, key Value) (*Partition, error) {
	text := func(s string) Value { return Value{Type: pgtype.TextOID, Bytes: c.encode(s)} }
	rows, err := c.queryInStatement("SELECT shunt.partition_of(shunt.find_relation($1, $2), $3)",
		[]Value{text(cl.table.Name.Schema), text(cl.table.Name.Object), key})
	if err != nil {
		return nil, err
	}
	number, _ := datum.Integer.AppendText(nil, rows[0][0])
	return cl.partitions[binary.BigEndian.Uint64(number)%uint64(len(cl.partitions))], nil
}
