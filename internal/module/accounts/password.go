package accounts

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/module/tool"
)

// passwordArgs are the arguments of user that end up in /etc/shadow.
type passwordArgs struct {
	Password       *string  `arg:"password" secret:"true" doc:"The password's hash, as the password_hash filter makes it."`
	UpdatePassword string   `arg:"update_password" choices:"always,on_create" default:"always" doc:"on_create leaves an existing account's password alone."`
	Lock           *bool    `arg:"password_lock" doc:"Whether logging in with the password is barred."`
	Expires        *float64 `arg:"expires" doc:"When the account expires, in seconds since 1970; negative for never."`
	ExpireMin      *int     `arg:"password_expire_min" doc:"The fewest days between password changes."`
	ExpireMax      *int     `arg:"password_expire_max" doc:"The most days between password changes."`
	ExpireWarn     *int     `arg:"password_expire_warn" doc:"Days of warning before the password expires."`
	Inactive       *int     `arg:"password_expire_account_disable" doc:"Days after the password expires until the account is disabled."`
}

func (p *passwordArgs) validate() error {
	if p.Password != nil && strings.ContainsAny(*p.Password, ":\n\r\x00") {
		return errors.New(`argument "password" must be a hash, which holds no colon or line break`)
	}
	return nil
}

func (p *passwordArgs) needsShadow() bool {
	return *p != passwordArgs{UpdatePassword: p.UpdatePassword}
}

func (p *passwordArgs) planShadow(name string, found *account, plan *userPlan) {
	current := found.shadow.field(fieldPassword)
	if found.passwd == nil {
		current = "!"
	}
	if wanted := p.wantedHash(current, found.passwd == nil, plan); wanted != current {
		plan.commands, plan.input = append(plan.commands, `chpasswd -e <"$kk_input"`), name+":"+wanted+"\n"
	}
	var expiryDay *int
	if p.Expires != nil {
		expiryDay = new(-1)
		if *p.Expires >= 0 {
			*expiryDay = int(*p.Expires / (24 * time.Hour).Seconds())
		}
	}
	var options tool.Words
	for _, limit := range []struct {
		option string
		field  int
		days   *int
	}{
		{"-m", shadowMin, p.ExpireMin}, {"-M", shadowMax, p.ExpireMax}, {"-W", shadowWarn, p.ExpireWarn},
		{"-I", shadowInactive, p.Inactive}, {"-E", shadowExpires, expiryDay},
	} {
		if limit.days == nil {
			continue
		}
		// An empty field is chage's -1.
		has, wanted := found.shadow.field(limit.field), strconv.Itoa(max(*limit.days, -1))
		options.If(found.shadow == nil || has != wanted && (has != "" || wanted != "-1"), limit.option, wanted)
	}
	if len(options) > 0 {
		plan.commands = append(plan.commands, "chage "+options.Line(name))
	}
}

// wantedHash returns the password field, in which a leading ! is the lock.
func (p *passwordArgs) wantedHash(current string, created bool, plan *userPlan) string {
	unlocked := func(hash string) string { return strings.TrimLeft(hash, "!") }
	wanted := current
	if p.Password != nil && (created || p.UpdatePassword == "always") {
		given := *p.Password
		if created || unlocked(given) != unlocked(current) || strings.HasPrefix(given, "!") && unlocked(current) == current {
			wanted = given
		}
		const desLength = 13
		if hash := strings.TrimLeft(given, "!*"); hash != "" && hash[0] != '$' && len(hash) != desLength {
			plan.warnings = append(plan.warnings, "the password does not look like a hash, so nobody can log in with it; use the password_hash filter")
		}
	}
	switch {
	case p.Lock == nil:
	case *p.Lock && !strings.HasPrefix(wanted, "!"):
		return "!" + wanted
	case !*p.Lock && unlocked(wanted) != "":
		// With no hash behind the lock, unlocking would let anyone in.
		return unlocked(wanted)
	}
	return wanted
}
