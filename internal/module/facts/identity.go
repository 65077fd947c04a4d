package facts

import (
	"strings"

	"kk.dev/kk/internal/value"
)

var hostKeyKinds = []string{"dsa", "rsa", "ecdsa", "ed25519"}

func identityCollectors() []collector {
	return []collector{
		{name: "user", min: true, script: userScript, parse: parseUser,
			aliases: "user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id effective_group_ids"},
		{name: "env", min: true, parse: parseEnv},
		{name: "ssh_pub_keys", min: true, files: "/etc/ssh/ssh_host_*_key.pub", parse: parseHostKeys,
			aliases: "ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_rsa_public ssh_host_key_ecdsa_public ssh_host_key_ed25519_public"},
	}
}

const userScript = `n=$(id); kk_say id "$n"; n=${n#uid=}; n=${n%%[!0-9]*}
if kk_has getent; then kk_say passwd "$(getent passwd $n)"
elif [ -d /System/Library ]; then kk_say passwd "$(id -P | cut -d: -f1-4,8-)"
else while IFS= read -r l; do case ${l#*:*:} in $n:*) kk_say passwd "$l"; break;; esac; done </etc/passwd; fi`

func parseUser(a *answers, facts *value.Map) {
	id := pairs(strings.NewReplacer(" ", "\n", "(", " ").Replace(a.Get("id")), "=")
	uid, gid := number(id["uid"]), number(id["gid"])
	facts.Update(value.NewMap("real_user_id", uid, "effective_user_id", uid, "real_group_id", gid, "effective_group_id", gid, "user_uid", uid, "user_gid", gid))
	if f := strings.Split(a.Get("passwd"), ":"); len(f) >= 7 {
		facts.Update(value.NewMap("user_id", f[0], "user_gid", number(f[3]), "user_gecos", f[4], "user_dir", f[5], "user_shell", f[6]))
	}
}

// A value may hold newlines, so plain env is the last resort.
const envScript = `kk_restore; kk_rest
if [ -r /proc/self/environ ]; then /bin/cat /proc/self/environ; else env -0 || env | tr '\n' '\000'; fi
`

func parseEnv(a *answers, facts *value.Map) {
	env := value.NewMap()
	for setting := range strings.SplitSeq(a.Rest, "\x00") {
		if name, text, ok := strings.Cut(setting, "="); ok {
			env.Set(name, text)
		}
	}
	facts.Set("env", env)
}

func parseHostKeys(a *answers, facts *value.Map) {
	for _, kind := range hostKeyKinds {
		if words := strings.Fields(a.files["/etc/ssh/ssh_host_"+kind+"_key.pub"]); len(words) >= 2 {
			name := "ssh_host_key_" + kind + "_public"
			facts.Update(value.NewMap(name, words[1], name+"_keytype", words[0]))
		}
	}
}
