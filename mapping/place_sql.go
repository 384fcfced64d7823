package mapping

import (
	"fmt"
	"math"
	"slices"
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
	key += "::" + keyType
	if d.Family == datum.Text {
		key += ` COLLATE "C"`
	}
	var values, bounds []string
	for _, p := range d.slots() {
		values = append(values, strconv.Itoa(value(p)))
	}
	for _, p := range d.byBound {
		bounds = append(bounds, quote.Literal(p.BoundText))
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

// slots returns the partition of each remainder of the largest modulus. Without one, it returns the partition that has
// no bound, and then the others in the order of their bounds.
func (d *Distribution) slots() []Partition {
	if !d.Method.Hashes() {
		unbounded := slices.IndexFunc(d.Partitions, func(p Partition) bool { return p.Bound == nil })
		return append([]Partition{d.Partitions[unbounded]}, d.byBound...)
	}
	slots := make([]Partition, len(d.byRemainder))
	for _, p := range d.Partitions {
		for r := p.Remainder; r < uint64(len(slots)); r += p.Modulus {
			slots[r] = p
		}
	}
	return slots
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
