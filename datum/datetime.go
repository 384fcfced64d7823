package datum

import (
	"math"
	"time"
)

// Dates count days, and timestamps microseconds, from 2000-01-01.
// The extremes of the integer are the infinities.
const (
	secondsPerDay   = 24 * 60 * 60
	microsPerSecond = 1_000_000
	microsPerDay    = secondsPerDay * microsPerSecond

	unixDayOfEpoch  = 10_957
	firstDay        = -2_451_545    // 4714-11-24 BC
	endOfDates      = 2_145_031_949 // 5874898-01-01
	endOfTimestamps = 106_751_983   // 294277-01-01
)

// maxFractionDigits admits nanoseconds, and stays well inside the buffer of PostgreSQL's parser.
const maxFractionDigits = 9

func validDate(value []byte) bool {
	if len(value) != 4 {
		return false
	}
	days := readInt32(value)
	return firstDay <= days && days < endOfDates || days == math.MinInt32 || days == math.MaxInt32
}

func validTimestamp(value []byte) bool {
	if len(value) != 8 {
		return false
	}
	micros := readInt64(value)
	return firstDay*microsPerDay <= micros && micros < endOfTimestamps*microsPerDay ||
		micros == math.MinInt64 || micros == math.MaxInt64
}

func parseDate(text []byte) (days int32, ok bool) {
	switch {
	case isWord(text, "infinity"):
		return math.MaxInt32, true
	case isWord(text, "-infinity"):
		return math.MinInt32, true
	}
	s := scanner(text)
	days, ok = s.date()
	return days, ok && s.done()
}

// parseTimestamp reads an ISO 8601 date, time and offset. A zoned timestamp needs all three,
// or TimeZone would decide. Any other needs only the date, and ignores the offset.
func parseTimestamp(text []byte, zoned bool) (micros int64, ok bool) {
	switch {
	case isWord(text, "infinity"):
		return math.MaxInt64, true
	case isWord(text, "-infinity"):
		return math.MinInt64, true
	}
	s := scanner(text)
	days, ok := s.date()
	micros = int64(days) * microsPerDay
	if !ok || s.done() {
		return micros, ok && !zoned
	}
	if !s.skip(' ') && !s.skip('T') {
		return 0, false
	}
	clock, ok := s.clock()
	micros += clock
	if !ok || s.done() {
		return micros, ok && !zoned
	}
	s.skip(' ')
	offset, ok := s.offset()
	if zoned {
		micros -= int64(offset) * microsPerSecond
	}
	return micros, ok && s.done()
}

// date consumes YYYY-MM-DD. A year of four digits fixes the order of fields, whatever DateStyle is.
func (s *scanner) date() (days int32, ok bool) {
	year, ok := s.field(4, 1, 9999)
	if !ok || !s.skip('-') {
		return 0, false
	}
	month, ok := s.field(2, 1, 12)
	if !ok || !s.skip('-') {
		return 0, false
	}
	day, ok := s.field(2, 1, 31)
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return int32(midnight.Unix()/secondsPerDay - unixDayOfEpoch), ok && midnight.Day() == day
}

// clock consumes HH:MM[:SS[.ffffff]]. PostgreSQL rounds a finer fraction in floating point.
func (s *scanner) clock() (micros int64, ok bool) {
	hour, ok := s.field(2, 0, 23)
	if !ok || !s.skip(':') {
		return 0, false
	}
	minute, ok := s.field(2, 0, 59)
	micros = int64(hour*60+minute) * 60 * microsPerSecond
	if !ok || !s.skip(':') {
		return micros, ok
	}
	second, ok := s.field(2, 0, 59)
	micros += int64(second) * microsPerSecond
	if !ok || !s.skip('.') {
		return micros, ok
	}
	fraction, unit := s.digits(), int64(microsPerSecond)
	for _, c := range fraction {
		if unit /= 10; unit == 0 && c != '0' {
			return 0, false
		}
		micros += int64(c-'0') * unit
	}
	return micros, 1 <= len(fraction) && len(fraction) <= maxFractionDigits
}

// offset consumes Z, ±HH, ±HHMM, ±HH:MM or ±HH:MM:SS, and returns the seconds east of Greenwich.
func (s *scanner) offset() (seconds int, ok bool) {
	var sign int
	switch {
	case s.skip('Z'):
		return 0, true
	case s.skip('+'):
		sign = 1
	case s.skip('-'):
		sign = -1
	default:
		return 0, false
	}
	var minute, second int
	hour, ok := s.field(2, 0, 15)
	if ok && !s.done() {
		colons := s.skip(':')
		minute, ok = s.field(2, 0, 59)
		if ok && colons && s.skip(':') {
			second, ok = s.field(2, 0, 59)
		}
	}
	return sign * ((hour*60+minute)*60 + second), ok
}
