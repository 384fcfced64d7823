package planner

import "github.com/pgshunt/pgshunt/mapping"

// A Condition bounds the keys of the rows that matter.
type Condition interface {
	// targets returns at least the targets that hold such rows.
	targets(*mapping.Distribution, Keys) mapping.Set
}

type (
	allOf   []Condition
	anyOf   []Condition
	isNull  struct{}
	equals  struct{ value *Value }
	inArray struct{ array *Value }
	between struct {
		low, high                   *Value // nil for an open end
		lowInclusive, highInclusive bool
	}
)

func (conditions allOf) targets(d *mapping.Distribution, keys Keys) mapping.Set {
	set := d.Targets
	for _, c := range conditions {
		if set = set.Intersect(c.targets(d, keys)); set.Len() <= 1 {
			break
		}
	}
	return set
}

func (conditions anyOf) targets(d *mapping.Distribution, keys Keys) (set mapping.Set) {
	for _, c := range conditions {
		if set = set.Union(c.targets(d, keys)); set == d.Targets {
			break
		}
	}
	return set
}

func (isNull) targets(d *mapping.Distribution, _ Keys) mapping.Set {
	return mapping.SetOf(d.Place(nil))
}

func (c equals) targets(d *mapping.Distribution, keys Keys) mapping.Set {
	switch key, known := keys.Key(c.value); {
	case !known:
		return d.Targets
	case key == nil && !c.value.Stored:
		return mapping.Set{}
	default:
		return mapping.SetOf(d.Place(key))
	}
}

func (c inArray) targets(d *mapping.Distribution, keys Keys) (set mapping.Set) {
	elements, known := keys.Elements(c.array)
	if !known {
		return d.Targets
	}
	for _, key := range elements {
		if key != nil {
			set = set.With(d.Place(key))
		}
		if set == d.Targets {
			break
		}
	}
	return set
}

func (c between) targets(d *mapping.Distribution, keys Keys) mapping.Set {
	var ends [2][]byte
	for i, value := range [...]*Value{c.low, c.high} {
		if value == nil {
			continue
		}
		key, known := keys.Key(value)
		if known && key == nil {
			return mapping.Set{}
		}
		ends[i] = key
	}
	return d.Between(ends[0], ends[1], c.lowInclusive, c.highInclusive)
}

// and combines conditions, of which nil ones say nothing. Two half-open ranges become one,
// since the partitions above one end and those below the other may share targets that the range misses.
func and(conditions []Condition) Condition {
	var all allOf
	open := -1
	for _, c := range conditions {
		half, ok := c.(between)
		switch {
		case c == nil:
			continue
		case !ok || half.low != nil && half.high != nil:
		case open < 0:
			open = len(all)
		default:
			if closed, ok := half.close(all[open].(between)); ok {
				all[open], open = closed, -1
				continue
			}
		}
		all = append(all, c)
	}
	switch len(all) {
	case 0:
		return nil
	case 1:
		return all[0]
	}
	return all
}

// close returns the range between c and other, if they are open at opposite ends.
func (c between) close(other between) (between, bool) {
	if c.low == nil {
		c, other = other, c
	}
	return between{c.low, other.high, c.lowInclusive, other.highInclusive}, c.low != nil && other.high != nil
}

// or combines conditions. If one of them says nothing, so does the result.
func or(conditions []Condition) Condition {
	for _, c := range conditions {
		if c == nil {
			return nil
		}
	}
	if len(conditions) == 1 {
		return conditions[0]
	}
	return anyOf(conditions)
}
