package ansiblecfg

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

// setting is one of Ansible's. keys lists its SECTION.KEY spellings, and variables the ends of its ANSIBLE_ names.
type setting struct {
	keys, variables string
	apply           applier
}

type applier func(text string, from place) error

// notHonoured is a warning: the run goes on, and this says what happens in the setting's place.
type notHonoured string

func (n notHonoured) Error() string { return string(n) }

func (c *Config) settings() []setting {
	const noPlugins = "kk does not load Python plugins or modules"
	sshArgs := func(text string, _ place) error {
		c.SSHArgs = strings.TrimSpace(c.SSHArgs + " " + text)
		return nil
	}
	return []setting{
		{"defaults.inventory", "INVENTORY", paths(&c.Inventory, ",")},
		{"defaults.collections_path", "COLLECTIONS_PATH", paths(&c.CollectionsPath, ":")},
		{"defaults.roles_path", "ROLES_PATH", paths(&c.RolesPath, ":")},
		{"defaults.forks", "FORKS", number(math.MaxInt32, func(n int) { c.Forks = n })},
		{"defaults.gathering", "GATHERING", choice(&c.Gathering, "implicit", "explicit", "smart")},
		{"defaults.force_handlers", "FORCE_HANDLERS", flag(&c.ForceHandlers, true)},
		{"diff.always", "DIFF_ALWAYS", flag(&c.Diff, true)},
		{"tags.run", "RUN_TAGS", list(&c.Tags)},
		{"tags.skip", "SKIP_TAGS", list(&c.SkipTags)},

		{"defaults.transport", "TRANSPORT", c.setConnection},
		{"defaults.remote_user", "REMOTE_USER", word(&c.RemoteUser)},
		{"defaults.remote_port", "REMOTE_PORT", number(math.MaxUint16, func(n int) { c.RemotePort = n })},
		{"defaults.timeout ssh_connection.timeout", "TIMEOUT SSH_TIMEOUT", number(math.MaxInt32, func(n int) { c.Timeout = time.Duration(n) * time.Second })},
		{"defaults.private_key_file", "PRIVATE_KEY_FILE", path(&c.PrivateKeyFile)},
		{"ssh_connection.ssh_args", "SSH_ARGS", sshArgs},
		{"ssh_connection.ssh_common_args", "SSH_COMMON_ARGS", sshArgs},
		{"ssh_connection.ssh_extra_args", "SSH_EXTRA_ARGS", sshArgs},
		{"defaults.ask_pass", "ASK_PASS", flag(&c.AskPass, true)},
		{"defaults.connection_password_file", "CONNECTION_PASSWORD_FILE", path(&c.ConnectionPasswordFile)},

		{"privilege_escalation.become", "BECOME", flag(&c.Become, true)},
		{"privilege_escalation.become_ask_pass", "BECOME_ASK_PASS", flag(&c.BecomeAskPass, true)},
		{"privilege_escalation.become_user", "BECOME_USER", word(&c.BecomeUser)},
		{"privilege_escalation.become_method", "BECOME_METHOD", word(&c.BecomeMethod)},
		{"privilege_escalation.become_flags", "BECOME_FLAGS", word(&c.BecomeFlags)},
		{"privilege_escalation.become_exe", "BECOME_EXE", word(&c.BecomeExe)},
		{"defaults.become_password_file", "BECOME_PASSWORD_FILE", path(&c.BecomePasswordFile)},

		{"defaults.vault_password_file", "VAULT_PASSWORD_FILE", path(&c.VaultPasswordFile)},
		{"defaults.vault_identity_list", "VAULT_IDENTITY_LIST", c.setVaultIDs},
		{"defaults.ask_vault_pass", "ASK_VAULT_PASS", flag(&c.AskVaultPass, true)},

		{"defaults.nocolor", "NOCOLOR", flag(&c.NoColor, true)},
		{"defaults.display_ok_hosts", "DISPLAY_OK_HOSTS", flag(&c.HideOK, false)},
		{"defaults.display_skipped_hosts", "DISPLAY_SKIPPED_HOSTS", flag(&c.HideSkipped, false)},

		// Going on without these would change hosts in ways that the project did not mean, or show its secrets.
		{"defaults.hash_behaviour", "HASH_BEHAVIOUR", refuseUnless("replace", "merge mappings with the combine filter")},
		{"defaults.any_errors_fatal", "ANY_ERRORS_FATAL", refuseUnless("false", "set any_errors_fatal on each play")},
		{"defaults.no_log", "NO_LOG", refuseUnless("false", "set no_log on each play")},
		{"defaults.private_role_vars", "PRIVATE_ROLE_VARS", refuseUnless("false", "use include_role, whose variables are private")},
		{"defaults.precedence", "PRECEDENCE", refuseUnless("", "rely on the default order")},
		{"defaults.force_valid_group_names", "TRANSFORM_INVALID_GROUP_CHARS", refuseUnless("never ignore", "rename the groups in the inventory")},

		{"defaults.host_key_checking ssh_connection.host_key_checking", "HOST_KEY_CHECKING SSH_HOST_KEY_CHECKING",
			warnUnless("true", "kk records the key of a new host without asking, and refuses a changed one until --accept-host-key")},
		{"defaults.strategy", "STRATEGY", warnUnless("linear", "plays are linear unless they set strategy themselves")},
		{"defaults.task_timeout", "TASK_TIMEOUT", warnUnless("0", "set timeout on a play or a task")},
		{"defaults.error_on_undefined_vars", "ERROR_ON_UNDEFINED_VARS", warnUnless("true", "an undefined variable is always an error")},
		{"defaults.error_on_missing_handler", "ERROR_ON_MISSING_HANDLER", warnUnless("true", "a missing handler is always an error")},
		{"defaults.inject_facts_as_vars", "INJECT_FACT_VARS", warnUnless("true", "facts are always variables too")},
		{"defaults.allow_broken_conditionals", "ALLOW_BROKEN_CONDITIONALS", warnUnless("false", "a condition must give a boolean")},
		{"defaults.fact_caching", "CACHE_PLUGIN", warnUnless("memory", "facts last for one run")},
		{"defaults.executable", "EXECUTABLE", warnUnless("/bin/sh", "give the shell module its executable argument")},
		{"defaults.ansible_managed", "", warnUnless("", "set a variable named ansible_managed")},
		{"defaults.log_path", "LOG_PATH", warnUnless("", "kk logs prints the log of a run")},
		{"defaults.jinja2_extensions", "JINJA2_EXTENSIONS", warnUnless("", noPlugins)},
		{"defaults.library", "LIBRARY", warnUnless("", noPlugins)},
		{"defaults.action_plugins", "ACTION_PLUGINS", warnUnless("", noPlugins)},
		{"defaults.filter_plugins", "FILTER_PLUGINS", warnUnless("", noPlugins)},
		{"defaults.lookup_plugins", "LOOKUP_PLUGINS", warnUnless("", noPlugins)},
		{"defaults.test_plugins", "TEST_PLUGINS", warnUnless("", noPlugins)},
		{"defaults.vars_plugins", "VARS_PLUGINS", warnUnless("", noPlugins)},
		{"defaults.vars_plugins_enabled", "VARS_ENABLED", warnUnless("host_group_vars", noPlugins)},
		{"ssh_connection.ssh_executable", "SSH_EXECUTABLE", warnUnless("ssh", "kk has its own SSH client")},
		{"inventory.ignore_patterns defaults.inventory_ignore_patterns", "INVENTORY_IGNORE_REGEX", warnUnless("", "name the files to read with -i")},
	}
}

// harmlessKeys, by section, tune Ansible's own output and machinery, or ask for what kk does anyway.
var harmlessKeys = map[string]string{
	"defaults": `action_warnings allow_world_readable_tmpfiles async_dir bin_ansible_callbacks callback_plugins
		callback_result_format callback_whitelist callbacks_enabled collections_paths command_warnings
		cow_selection cowpath deprecation_warnings devel_warning display_args_to_stdout display_failed_stderr
		duplicate_dict_key fact_caching_connection fact_caching_prefix fact_caching_timeout force_color gather_timeout
		internal_poll_interval interpreter_python inventory_ignore_extensions jinja2_native local_tmp localhost_warning
		max_diff_size module_compression nocows pipelining poll_interval remote_tmp retry_files_enabled
		retry_files_save_path show_custom_stats show_per_host_start show_task_path_on_failure stdout_callback
		strategy_plugins system_warnings use_persistent_connections vault_encrypt_identity vault_identity verbosity`,
	"ssh_connection": `control_path control_path_dir pipelining retries scp_extra_args scp_if_ssh sftp_batch_mode
		sftp_extra_args transfer_method usetty`,
	"inventory": `any_unparsed_is_failed cache cache_connection cache_plugin cache_timeout enable_plugins
		ignore_extensions inventory_unparsed_warning unparsed_is_failed`,
	"privilege_escalation": "agnostic_become_prompt",
	"diff":                 "context",
}

// harmlessSections are the beginnings of the sections that are about other programs and plugins.
var harmlessSections = []string{"callback_", "colors", "connection", "galaxy", "paramiko_connection", "persistent_connection", "selinux"}

func word(field *string) applier {
	return func(text string, _ place) error { *field = text; return nil }
}

func path(field *string) applier {
	return func(text string, from place) error { *field = from.path(text); return nil }
}

func split(text, separator string) (items []string) {
	for item := range strings.SplitSeq(text, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func list(field *[]string) applier {
	return func(text string, _ place) error { *field = split(text, ","); return nil }
}

func paths(field *[]string, separator string) applier {
	return func(text string, from place) error {
		for _, item := range split(text, separator) {
			*field = append(*field, from.path(item))
		}
		return nil
	}
}

// flag sets field if the setting is the boolean when.
func flag(field *bool, when bool) applier {
	return func(text string, _ place) error {
		truth, err := value.ToBool(text)
		*field = truth == when
		return err
	}
}

func number(most int, set func(int)) applier {
	return func(text string, _ place) error {
		n, err := value.ToInt(text)
		if err == nil && (n < 1 || n > most) {
			return fmt.Errorf("%d is not between 1 and %d", n, most)
		}
		set(n)
		return err
	}
}

func choice(field *string, valid ...string) applier {
	return func(text string, _ place) error {
		if *field = text; !slices.Contains(valid, text) {
			return fmt.Errorf("%q is not one of %s%s", text, strings.Join(valid, ", "), suggest.Hint(text, valid))
		}
		return nil
	}
}

func (c *Config) setConnection(text string, from place) error {
	if text == "smart" || text == "paramiko" || text == "paramiko_ssh" {
		text = "ssh"
	}
	return choice(&c.Connection, "ssh", "local")(text, from)
}

func (c *Config) setVaultIDs(text string, from place) error {
	for _, item := range split(text, ",") {
		id, source := vault.SplitID(item)
		if source != vault.Prompt {
			source = from.path(source)
		}
		c.VaultIDs = append(c.VaultIDs, id+"@"+source)
	}
	return nil
}

// isAmong takes any spelling of a boolean for "true" or "false".
func isAmong(text, honoured string) bool {
	words := strings.Fields(honoured)
	truth, err := value.ToBool(text)
	return slices.Contains(words, strings.TrimPrefix(text, "ansible.builtin.")) || (err == nil && slices.Contains(words, fmt.Sprint(truth)))
}

func refuseUnless(honoured, advice string) applier {
	return func(text string, _ place) error {
		if isAmong(text, honoured) {
			return nil
		}
		return fmt.Errorf("%q is not supported, and would change what the run does; remove it, and %s", text, advice)
	}
}

func warnUnless(honoured, instead string) applier {
	return func(text string, _ place) error {
		if isAmong(text, honoured) {
			return nil
		}
		return notHonoured(instead)
	}
}
