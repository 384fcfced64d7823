package remote

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A conninfo is the settings of a libpq connection string, by keyword. pgconn's own reader is of no use for this,
// since it mixes in the router's environment and files.
type conninfo map[string]string

var (
	keyword = regexp.MustCompile(`(?s)^\s*([^=\s]+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^'\s\\]|\\.)(?:[^\s\\]|\\.)*|$))`)
	escaped = regexp.MustCompile(`(?s)\\(.)`)
	uri     = regexp.MustCompile(`(?s)^postgres(?:ql)?://(?:([^@/:]*)(?::([^@/]*))?@)?([^/?]*)(?:/([^?]*))?(?:\?(.*))?$`)
	address = regexp.MustCompile(`(?s)^(?:\[(.*)\]|([^:]*))(?::(.*))?$`)

	errMalformed = errors.New("it is neither keyword=value pairs nor a URL")
)

func parseConninfo(text string) (conninfo, error) {
	if parts := uri.FindStringSubmatch(text); parts != nil {
		return parseURI(parts[1], parts[2], parts[3], parts[4], parts[5])
	}
	c := conninfo{}
	for strings.TrimSpace(text) != "" {
		pair := keyword.FindStringSubmatch(text)
		if pair == nil {
			return nil, errMalformed
		}
		c[pair[1]], text = escaped.ReplaceAllString(pair[2]+pair[3], "$1"), text[len(pair[0]):]
	}
	return c, nil
}

func parseURI(user, password, addresses, database, query string) (conninfo, error) {
	var hosts, ports []string
	for each := range strings.SplitSeq(addresses, ",") {
		parts := address.FindStringSubmatch(each)
		hosts, ports = append(hosts, parts[1]+parts[2]), append(ports, parts[3])
	}
	c := conninfo{
		"user": user, "password": password, "host": strings.Join(hosts, ","), "port": strings.Join(ports, ","), "dbname": database,
	}
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		key, value, _ := strings.Cut(pair, "=")
		c[key] = value
	}
	for key, value := range c {
		var err error
		if c[key], err = url.PathUnescape(value); err != nil {
			return nil, errMalformed
		}
	}
	return c, nil
}

var (
	// fromAnyone holds the keywords that an argument may give. Those that say how to get there then yield to the target's own.
	fromAnyone = []string{"host", "hostaddr", "port", "dbname", "user", "password", "sslmode", "connect_timeout", "application_name"}
	// route holds the keywords that say how to reach a server, each with the value that keeps the router's environment out.
	route = conninfo{
		"host": "", "port": "", "dbname": "", "connect_timeout": "0", "sslmode": "prefer", "sslrootcert": "", "sslsni": "1",
		"sslnegotiation": "postgres", "channel_binding": "prefer", "require_auth": "", "target_session_attrs": "any",
	}
	ignored = []string{
		"options", "client_encoding", "fallback_application_name", "gssencmode", "sslcompression", "load_balance_hosts",
		"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
	}
)

// check refuses the keywords that would lend the router's own files, and any that it does not know.
func (c conninfo) check(fromArgument bool) error {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		_, routes := route[key]
		if !slices.Contains(fromAnyone, key) && (fromArgument || !routes && !slices.Contains(ignored, key)) {
			return fmt.Errorf("it cannot have the keyword %q", key)
		}
	}
	return nil
}

// route returns a string for pgconn that says how to reach the server, and leaves nothing to a default.
func (c conninfo) route() string {
	pairs := []string{"user=nobody password=none passfile='' sslcert='' sslkey='' sslpassword=''"}
	for _, key := range slices.Sorted(maps.Keys(route)) {
		value := route[key]
		if c[key] != "" {
			value = c[key]
		}
		pairs = append(pairs, key+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value)+"'")
	}
	return strings.Join(pairs, " ")
}

var (
	optionSetting = regexp.MustCompile(`(?s)^\s*(?:-c\s*|--)([^=\s]+)=((?:[^\s\\]|\\.)*)`)
	errOptions    = errors.New(`its options are not all of the form "-c name=value"`)
)

// settings returns those that the string asks for.
func (c conninfo) settings() (map[string]string, error) {
	settings := map[string]string{}
	for options := c["options"]; strings.TrimSpace(options) != ""; {
		option := optionSetting.FindStringSubmatch(options)
		if option == nil {
			return nil, errOptions
		}
		settings[strings.ToLower(strings.ReplaceAll(option[1], "-", "_"))] = escaped.ReplaceAllString(option[2], "$1")
		options = options[len(option[0]):]
	}
	if name, ok := c["application_name"]; ok {
		settings["application_name"] = name
	}
	return settings, nil
}
