package session

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/wire"
)

// An initialState is the state in which home leaves a login.
type initialState struct {
	settings *guc.Settings
	custom   []string
}

// processStart gives a clock that never goes back.
var processStart = time.Now()

// readInitialSettings reads the session's settings from the fresh connection that its login made. That takes longer than
// the login itself, so logins share the answer if they come in the same second and have the same role, parameters and defaults.
func (s *Session) readInitialSettings(ctx context.Context, home *pgconn.PgConn, params map[string]string) error {
	for i, name := range reportedNames {
		s.reported[i] = unique.Make(home.ParameterStatus(name)).Value()
	}
	row, err := binaryRow(ctx, home, "SELECT shunt.login_facts(), pg_catalog.pg_conf_load_time()")
	if err != nil {
		return err
	}
	s.login.Key = s.login.Key.With(row[0])
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", row, params, s.reported, s.Layout.Generation))
	second := uint64(time.Since(processStart) / time.Second)
	began, err := s.initialStates.get(second, key, func() (initialState, error) { return s.readInitialState(ctx, home, params) })
	s.initial, s.committed, s.current = began.settings, began.settings, began.settings
	s.custom = slices.Clip(began.custom)
	return err
}

func (s *Session) readInitialState(ctx context.Context, home *pgconn.PgConn, params map[string]string) (initialState, error) {
	for name := range params {
		s.learnCustomNames(name)
	}
	s.learnCustomNames(customName.FindAllString(params["options"], -1)...)
	row, err := binaryRow(ctx, home, stateQuery+", shunt.settings_read()", s.customNames())
	if err != nil {
		return initialState{}, err
	}
	var state serverState
	if err := json.Unmarshal(row[0], &state); err != nil {
		return initialState{}, err
	}
	settings := guc.New(state.Settings)
	s.learnCustomNames(settings.Names()...)
	s.learnCustomNames(strings.Fields(string(row[1]))...)
	return initialState{settings, s.custom}, nil
}

func binaryRow(ctx context.Context, conn *pgconn.PgConn, sql string, params ...[]byte) ([][]byte, error) {
	binary := []int16{int16(wire.Binary)}
	result := conn.ExecParams(ctx, sql, params, nil, binary, binary).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	return result.Rows[0], nil
}
