package datum

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
)

// moneyOID is the one reproduced type that pgtype does not name.
const moneyOID = 790

// Order returns PostgreSQL's default btree order for a type, or nil if it is not reproduced here.
// The function takes values that are not NULL, in binary format as PostgreSQL sends them.
// Strings are in "C" order, so the caller must check the collation.
func Order(oid uint32) func(a, b []byte) int {
	switch oid {
	case pgtype.BoolOID, pgtype.OIDOID, pgtype.UUIDOID, pgtype.ByteaOID,
		pgtype.TextOID, pgtype.VarcharOID, pgtype.NameOID:
		return bytes.Compare
	case pgtype.BPCharOID:
		return compareBlankPadded
	case pgtype.Int2OID:
		return compareInt16
	case pgtype.Int4OID, pgtype.DateOID:
		return compareInt32
	case pgtype.Int8OID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID, moneyOID:
		return compareInt64
	case pgtype.Float4OID:
		return compareFloat32
	case pgtype.Float8OID:
		return compareFloat64
	case pgtype.NumericOID:
		return compareNumeric
	case pgtype.IntervalOID:
		return compareInterval
	}
	return nil
}

func readInt16(b []byte) int16 { return int16(binary.BigEndian.Uint16(b)) }
func readInt32(b []byte) int32 { return int32(binary.BigEndian.Uint32(b)) }
func readInt64(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }

func compareInt16(a, b []byte) int { return cmp.Compare(readInt16(a), readInt16(b)) }
func compareInt32(a, b []byte) int { return cmp.Compare(readInt32(a), readInt32(b)) }
func compareInt64(a, b []byte) int { return cmp.Compare(readInt64(a), readInt64(b)) }

func compareBlankPadded(a, b []byte) int {
	return bytes.Compare(bytes.TrimRight(a, " "), bytes.TrimRight(b, " "))
}

func compareFloat32(a, b []byte) int {
	return compareNaNLast(math.Float32frombits(binary.BigEndian.Uint32(a)), math.Float32frombits(binary.BigEndian.Uint32(b)))
}

func compareFloat64(a, b []byte) int {
	return compareNaNLast(math.Float64frombits(binary.BigEndian.Uint64(a)), math.Float64frombits(binary.BigEndian.Uint64(b)))
}

// compareNaNLast mirrors cmp.Compare, which puts NaN first.
func compareNaNLast[F float32 | float64](a, b F) int { return cmp.Compare(-b, -a) }

func compareInterval(a, b []byte) int {
	aDays, aMicros := intervalSpan(a)
	bDays, bMicros := intervalSpan(b)
	return cmp.Or(cmp.Compare(aDays, bDays), cmp.Compare(aMicros, bMicros))
}

// intervalSpan measures an interval with months of 30 days and days of 24 hours.
// The total in microseconds would not fit in 64 bits, so it comes as days and a non-negative rest.
func intervalSpan(interval []byte) (days, micros int64) {
	micros = readInt64(interval)
	days = int64(readInt32(interval[12:]))*30 + int64(readInt32(interval[8:])) + micros/microsPerDay
	if micros %= microsPerDay; micros < 0 {
		return days - 1, micros + microsPerDay
	}
	return days, micros
}
