package mapping

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/quote"
)

// TargetSQL returns an expression that gives the number of the target that Place would, for the key in a column.
func (d *Distribution) TargetSQL(column string) string {
	return d.lookupSQL(column, func(p Partition) int { return int(p.Target) })
}

// MisplacedSQL returns a condition for the rows that, by the key in a column, do not belong on a target.
func (d *Distribution) MisplacedSQL(column string, db Database) string {
	return fmt.Sprintf("%s <> %d", d.TargetSQL(column), db)
}

// PartitionSQL returns an expression that gives the number of the partition that holds the key in a column.
func (d *Distribution) PartitionSQL(column string) string {
	return d.lookupSQL(column, func(p Partition) int { return p.Number })
}

// lookupSQL divides the keys into slots, each within one partition, and looks up the slot's value in an array.
func (d *Distribution) lookupSQL(column string, value func(Partition) int) string {
	key, keyType := quote.Ident(column), d.Family.String()
	if d.Family == datum.Integer {
		keyType = "int8"
	}
	if key += "::" + keyType; d.Family == datum.Text {
		key += ` COLLATE "C"`
	}
	values, bounds := make([]string, max(len(d.byRemainder), len(d.Partitions))), make([]string, len(d.byBound))
	for _, p := range d.Partitions {
		for r := p.Remainder; d.Method.Hashes() && r < uint64(len(values)); r += p.Modulus {
			values[r] = strconv.Itoa(value(p))
		}
		if !d.Method.Hashes() && p.Bound == nil {
			values[0] = strconv.Itoa(value(p))
		}
	}
	for i, p := range d.byBound {
		values[i+1], bounds[i] = strconv.Itoa(value(p)), quote.Literal(p.BoundText)
	}
	var slot string
	switch list := fmt.Sprintf("ARRAY[%s]::%s[]", strings.Join(bounds, ", "), keyType); d.Method {
	case Range:
		slot = fmt.Sprintf("coalesce(width_bucket(%s, %s), %d)", key, list, len(bounds))
	case List:
		slot = fmt.Sprintf("coalesce(array_position(%s, %s), 0)", list, key)
	case HashText:
		slot = fmt.Sprintf("coalesce(hashtext((%s)::text) & %d, 0)", key, len(values)-1)
	default:
		slot = fmt.Sprintf("CASE WHEN %s IS NULL THEN 0 ELSE %s END", key, d.remainderSQL(key))
	}
	return fmt.Sprintf("('{%s}'::int4[])[%s + 1]", strings.Join(values, ","), slot)
}

// remainderSQL adds the offset and divides as unsigned 64-bit numbers, which SQL lacks.
func (d *Distribution) remainderSQL(key string) string {
	hash := fmt.Sprintf("hash_record_extended(ROW(%s), %d)", key, datum.PartitionSeed)
	if d.Family == datum.Integer {
		hash = fmt.Sprintf("hashint8extended(%s, %d)", key, datum.PartitionSeed) // the same, but faster
	}
	modulus := uint64(len(d.byRemainder))
	sum := fmt.Sprintf("%s %% %d + %d", hash, modulus, modulus+datum.CombineOffset%modulus)
	if wrap := (math.MaxUint64%modulus + 1) % modulus; wrap != 0 {
		sum += fmt.Sprintf(" + CASE WHEN %s < -%d THEN %d ELSE 0 END", hash, datum.CombineOffset, wrap)
	}
	return fmt.Sprintf("(%s) %% %d", sum, modulus)
}

// Flows gives, for each of d's targets, the others that get some of its keys under next. Both must divide one column.
func (d *Distribution) Flows(next *Distribution) map[Database]Set {
	flows := map[Database]Set{}
	add := func(from Database, to Set) { flows[from] = flows[from].Union(to.Minus(SetOf(from))) }
	switch before, after := len(d.byRemainder), len(next.byRemainder); {
	case d.Method == next.Method && d.Method.Hashes() && after%before == 0:
		for r, to := range next.byRemainder {
			add(d.byRemainder[r%before], SetOf(to))
		}
	case d.Method == next.Method && !d.Method.Hashes():
		add(d.unbounded, SetOf(next.unbounded))
		for _, bounded := range [][]Partition{d.byBound, next.byBound} {
			for _, p := range bounded {
				add(d.Place(p.Bound), SetOf(next.Place(p.Bound)))
			}
		}
	default:
		for from := range d.Targets.All() {
			add(from, next.Targets)
		}
	}
	return flows
}
