package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"kk.dev/kk/internal/clock"
)

// Kill stops the run's scripts, with all their processes, in every shell that was
// asked for, whichever executor started them. Their calls end with
// ErrOutcomeUnknown, now and after a resume. The pool starts no script afterwards.
func (p *Pool) Kill(ctx context.Context) error {
	p.killed.Store(true)
	return p.eachMachine(func(m *machine) error {
		var errs []error
		for _, a := range m.visited() {
			errs = append(errs, a.describe("stop the commands", a.interrupt(ctx)))
		}
		return errors.Join(errs...)
	})
}

func (a *account) interrupt(ctx context.Context) error {
	for {
		// A request that is on its way may start its script after this look.
		quiet := a.sent.Load() == 0
		found := false
		err := a.visit(ctx, func(s *session) error {
			answer, err := s.ask(ctx, "_kk_interrupt")
			found = len(answer.args) == 1 && answer.args[0] != "0"
			return err
		})
		if err != nil || quiet && !found {
			return err
		}
		if err := clock.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// Clean removes all that the run has left in every shell that was asked for,
// connecting if need be. Call it only when no receipt can be needed again.
func (p *Pool) Clean(ctx context.Context) error {
	return p.eachMachine(func(m *machine) error {
		var errs, becomeErrs []error
		swept := false
		for _, a := range m.visited() {
			err := a.describe("remove the run's folder", a.visit(ctx, func(s *session) error {
				_, err := s.ask(ctx, "_kk_clean")
				swept = swept || err == nil && s.root
				return err
			}))
			if a.become.User == "" || a.become.User == "root" {
				errs = append(errs, err)
			} else {
				becomeErrs = append(becomeErrs, err)
			}
		}
		if !swept { // else root has cleaned up for users that the run removed
			errs = append(errs, becomeErrs...)
		}
		return errors.Join(errs...)
	})
}

// visited returns the accounts in which the run may have left something. One that
// never let this executor in is not tried again, unless an earlier one was there.
func (m *machine) visited() []*account {
	var accounts []*account
	for _, a := range m.allAccounts() {
		a.mu.Lock()
		if !a.failed || a.entered != "" || m.pool.options.Doubts[m.key] != "" {
			accounts = append(accounts, a)
		}
		a.mu.Unlock()
	}
	return accounts
}

func (a *account) describe(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s on %s: %w", action, a.link.name, err)
}

func (p *Pool) eachMachine(do func(*machine) error) error {
	machines := p.allMachines()
	errs := make([]error, len(machines))
	var all sync.WaitGroup
	for i, m := range machines {
		all.Go(func() { errs[i] = do(m) })
	}
	all.Wait()
	return errors.Join(errs...)
}
