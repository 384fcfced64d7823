package hba

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Load reads the file at path. An error names the file, the line and the cause.
func Load(path string) (*File, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	var file File
	for line, record := range records(string(text)) {
		if err := file.add(record); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	if !slices.ContainsFunc(file.rules, func(r rule) bool { return r.overTLS || r.inClear }) {
		return nil, fmt.Errorf("%s: no client could log in; add a host, hostssl or hostnossl line", path)
	}
	return &file, nil
}

func (f *File) add(record string) error {
	fields, err := splitFields(record)
	if err != nil || len(fields) == 0 {
		return err
	}
	r, err := parseRule(fields)
	if err != nil {
		return err
	}
	f.rules = append(f.rules, r)
	return nil
}

func parseRule(fields []field) (rule, error) {
	var r rule
	switch kind := fields[0].String(); kind {
	case "local": // the router has no Unix socket, so the rest of the line cannot matter
		return r, nil
	case "host":
		r.overTLS, r.inClear = true, true
	case "hostssl":
		r.overTLS = true
	case "hostnossl":
		r.inClear = true
	case "include", "include_if_exists", "include_dir":
		return r, fmt.Errorf("%s is not supported; copy the lines into this file", kind)
	default:
		return r, fmt.Errorf("connection type %q is not supported; use host, hostssl or hostnossl", kind)
	}
	if len(fields) < 5 {
		return r, errors.New("the line ends early; it needs a type, a database, a user, an address and a method")
	}

	r.databases, r.roles = fields[1], fields[2]
	if err := checkNames(r.databases, r.roles); err != nil {
		return r, err
	}
	network, rest, err := cutNetwork(fields[3:])
	if err != nil {
		return r, err
	}
	r.network = network
	r.method, err = parseMethod(rest)
	return r, err
}

// checkNames refuses the forms that PostgreSQL reads as more than a name.
func checkNames(databases, roles field) error {
	for _, t := range slices.Concat(databases, roles) {
		switch {
		case strings.HasPrefix(t.text, "/"): // even in quotes
			return fmt.Errorf("the regular expression %q is not supported; list the names", t.text)
		case strings.HasPrefix(t.keyword(), "@"):
			return fmt.Errorf("the file reference %q is not supported; list the names", t.text)
		}
	}
	for _, t := range databases {
		if t.keyword() == "samerole" || t.keyword() == "samegroup" {
			return fmt.Errorf("%s is not supported; list the databases", t.text)
		}
	}
	for _, t := range roles {
		if strings.HasPrefix(t.keyword(), "+") {
			return fmt.Errorf("the group %q is not supported; list its roles", t.text)
		}
	}
	return nil
}

// cutNetwork reads an address from the first of at least two fields, and its mask from the second if it needs one.
func cutNetwork(fields []field) (network netip.Prefix, rest []field, err error) {
	address := fields[0].String()
	if address == "all" && !fields[0][0].quoted {
		return netip.Prefix{}, fields[1:], nil
	}
	if network, err := netip.ParsePrefix(address); err == nil {
		return network, fields[1:], nil
	}
	addr, err := netip.ParseAddr(address)
	if err != nil {
		return network, nil, fmt.Errorf("address %q is not supported; use all, or one IP range such as 10.0.0.0/8", address)
	}
	mask, err := netip.ParseAddr(fields[1].String())
	ones, bits := net.IPMask(mask.AsSlice()).Size()
	if err != nil || bits != addr.BitLen() {
		return network, nil, fmt.Errorf("%q is not a mask for %s; for that one address, write %[2]s/%d", fields[1], addr, addr.BitLen())
	}
	return netip.PrefixFrom(addr, ones), fields[2:], nil
}

func parseMethod(fields []field) (Method, error) {
	if len(fields) == 0 {
		return "", errors.New("the line ends before its method")
	}
	method := Method(fields[0].String())
	if !slices.Contains([]Method{Trust, Reject, SCRAM, MD5, Password}, method) {
		return "", fmt.Errorf("method %q is not supported; use scram-sha-256, md5, password, trust or reject", method)
	}
	if len(fields) > 1 {
		option, _, _ := strings.Cut(fields[1].String(), "=") // a value may be a secret
		return "", fmt.Errorf("option %q is not supported; end the line after its method", option)
	}
	return method, nil
}
