package typemap

// Portable reports whether a type and its binary values mean the same in every database.
// Such values need no Translate.
func Portable(oid uint32) bool { return oid < firstUnstableOID && builtinShape(oid) == opaque }

// builtinShape calls a built-in array, record or range opaque if it can hold only fixed OIDs.
func builtinShape(oid uint32) shape {
	switch oid {
	case 2249, 71, 75, 81: // record; pg_type, pg_attribute and pg_proc for their regproc and anyarray columns
		return record
	case 2287, 210, 270, 272, 2277, 5078: // their arrays, anyarray, anycompatiblearray
		return array
	case 2206: // regtype
		return typeRef
	case 24, 2202, 2203, 2204, 2205, // regproc, regprocedure, regoper, regoperator, regclass
		3734, 3769, 4089, 4096, 4191: // regconfig, regdictionary, regnamespace, regrole, regcollation
		return objectRef
	case 2211, 1008, 2207, 2208, 2209, 2210, 3735, 3770, 4090, 4097, 4192: // arrays of the reg types
		return array
	}
	return opaque
}
