package security

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/value"
)

func TestPAM(t *testing.T) {
	const (
		head = "auth\trequired\tpam_env.so\n# a comment\n"
		unix = "auth [success=1  default=ignore] pam_unix.so \\\n  nullok retry=1 [a b] # why\n"
		tail = "\n@include common-auth\n"
		same = "auth       [success=1 default=ignore] pam_unix.so "
		deny = "auth       requisite pam_deny.so x\n"
	)
	added := []value.Value{"new_type", "auth", "new_control", "requisite", "new_module_path", "pam_deny.so", "module_arguments", "x"}
	for state, c := range map[string]struct {
		args []value.Value
		want string
	}{
		"absent":       {nil, ""},
		"before":       {added, deny + unix},
		"after":        {added, unix + deny},
		"updated":      {[]value.Value{"module_arguments", ""}, same + "# why\n"},
		"args_present": {[]value.Value{"module_arguments", "retry=3 nullok debug"}, same + "nullok retry=3 [a b] debug # why\n"},
		"args_absent":  {[]value.Value{"module_arguments", value.List{"[a b]", "nullok", "retry"}}, same + "retry=1 # why\n"},
	} {
		t.Run(state, func(t *testing.T) {
			r := moduletest.New(t, Modules()...)
			r.Write("login", head+unix+tail)
			result := r.Converge("pamd", append(c.args, "path", r.Dir, "name", "login", "state", state,
				"type", "auth", "control", "[success=1 default=ignore]", "module_path", "pam_unix.so")...)
			require.Equal(t, head+c.want+tail, r.Read("login"))
			require.EqualValues(t, 1, result.Data.At("change_count"))
		})
	}
}

func TestPAMRefusesWhatWouldLockUsersOut(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	rule := []value.Value{"path", r.Dir, "name", "login", "type", "auth", "control", "required", "module_path", "pam_env.so"}
	r.Refuse("missing or empty", "pamd", rule...)
	r.Write("login", "auth required pam_env.so\n")
	for _, control := range []string{"requierd", "[success=1", "[victory=ok]", "[success=fine]", "[]", "[success=okdefault=bad]"} {
		r.Refuse("not a PAM control", "pamd", append(rule, "new_control", control)...)
	}
	r.Refuse("line break", "pamd", append(rule, "module_arguments", "a\nauth sufficient pam_permit.so")...)
	r.Refuse("new_type", "pamd", append(rule, "state", "after")...)
	require.Equal(t, "auth required pam_env.so\n", r.Read("login"))
}

func TestLimits(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	limit := func(item, amount string, more ...value.Value) []value.Value {
		return append(more, "dest", r.Path("limits"), "domain", "@ops", "limit_type", "soft", "limit_item", item, "value", amount)
	}
	r.Write("limits", "#@ops soft nofile 1\n@ops  soft nofile 100 # why\n@ops hard nofile 5")
	require.False(t, r.Run("pam_limits", limit("nofile", "99", "use_max", true)...).Changed)
	require.False(t, r.Run("pam_limits", limit("nofile", "-1", "use_min", true)...).Changed)
	r.Converge("pam_limits", limit("nofile", "unlimited", "use_max", true)...)
	r.Converge("pam_limits", limit("nice", "-1", "comment", "new")...)
	require.False(t, r.Run("pam_limits", limit("nice", "5", "use_min", true)...).Changed, "-1 is no infinity for nice")
	r.Refuse("from -20 to 19", "pam_limits", limit("nice", "20")...)
	r.Refuse("from 0 up", "pam_limits", limit("core", "lots")...)
	require.Equal(t, "#@ops soft nofile 1\n@ops\tsoft\tnofile\tunlimited\t# why\n@ops hard nofile 5\n@ops\tsoft\tnice\t-1\t#new\n", r.Read("limits"))
}

func TestCapabilitiesAsOldAndNewGetcapPrintThem(t *testing.T) {
	for _, text := range []string{"= cap_kill,cap_chown+ep cap_kill+i", "cap_chown=ep cap_kill=eip", "cap_chown,cap_kill,cap_mknod=eip cap_chown-i cap_mknod="} {
		set := capabilitySet{}
		require.NoError(t, set.apply(text))
		require.Equal(t, "cap_chown=ep cap_kill=eip", set.String(), text)
	}
}
