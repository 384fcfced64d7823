package reshape

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/definition"
)

// checkAgreement requires a table that a target already has to behave as home's does.
// Indexes, grants and replica identity change no answer or follow home, and so may differ.
func (c *change) checkAgreement(ctx context.Context, inst *instance) error {
	want, have := inst.move.Definition(), inst.site.Get(inst.move.ID())
	if inst.action == leave || inst.found == nil || inst.found.Disposable(&inst.move.Before) {
		return nil
	}
	if inst.action != stay && have.Owner != want.Owner {
		if err := c.requireOwner(ctx, inst.site, have); err != nil {
			return err
		}
	}
	if err := c.home.Load(ctx, have.Uses()); err != nil {
		return err
	}
	var faults, grants []string
	for _, p := range want.Lacks(have) {
		switch {
		case p.Kind == definition.Grant && !slices.Contains(p.Roles, have.Owner):
			grants = append(grants, p.Name)
		case p.Binding() && !c.refersBeyondHome(p):
			faults = append(faults, fmt.Sprintf("The target has %s: %s.", p, p.Definition))
		}
	}
	for _, p := range have.Lacks(want) {
		// What is only missing can be added, except to a table that is adopted as it is.
		if p.Binding() && (p.Kind == definition.Column || inst.action == adopt && inst.found.HasRows() && !inst.found.Staged) {
			faults = append(faults, fmt.Sprintf("Home has %s: %s.", p, p.Definition))
		}
	}
	if !slices.Equal(want.Children, have.Children) {
		faults = append(faults,
			fmt.Sprintf("Its partitions or children are %v at home and %v on the target. Name each in the same transaction.",
				want.Children, have.Children))
	}
	if faults != nil {
		return definition.ErrDiffers(want, inst.site.Link, strings.Join(faults, "\n"))
	}
	if inst.action == adopt && grants != nil {
		c.warn.Say(fmt.Sprintf("%s has grants on %s that it lacks at home: %s", want, inst.site, strings.Join(grants, ", ")),
			"They apply to statements that run there. Revoke them there, or grant them at home.")
	}
	return nil
}
