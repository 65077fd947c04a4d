package software

import (
	"context"
	"errors"
	"fmt"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var apacheSpec = module.Spec{
	Name: "apache2_module", Aliases: []string{"community.general.apache2_module"}, Check: true,
	Summary: "Enable or disable one of Apache's modules, in Debian's layout.",
	Notes: "It looks at /etc/apache2/mods-enabled and never starts Apache, so it works while the configuration is incomplete, " +
		"and has no need of `identifier`, `ignore_configcheck` or `warn_mpm_absent`. It does not restart Apache. Run on Debian 12.",
	Example: `- apache2_module:
    name: rewrite`,
}

type apacheArgs struct {
	Name       string `arg:"name" required:"true" doc:"The module, as a2enmod names it."`
	State      string `arg:"state" choices:"present,absent" default:"present" doc:"Whether it is enabled."`
	Force      bool   `arg:"force" doc:"Disable a module that Debian holds essential."`
	Identifier string `arg:"identifier" doc:"Not needed."`
	Unchecked  bool   `arg:"ignore_configcheck" doc:"Not needed."`
	WarnOfMPM  bool   `arg:"warn_mpm_absent" doc:"Not needed."`
}

func runApache(ctx context.Context, task *module.Task, a *apacheArgs) (module.Result, error) {
	if err := errors.Join(tool.Word("name", a.Name), tool.FileName("name", a.Name)); err != nil {
		return module.Result{}, err
	}
	exists := tool.Words{"test", "-e"}
	isEnabled := exists.Line("/etc/apache2/mods-enabled/" + a.Name + ".load")
	answers, err := tool.Probe(ctx, task, exists.Line("/etc/apache2/mods-available"), isEnabled,
		exists.Line("/etc/apache2/mods-available/"+a.Name+".load"), "apache2 -l | "+tool.Words{"grep", "-qF"}.Line(" mod_"+a.Name+".c"))
	if err != nil {
		return module.Result{}, err
	}
	present, builtIn := a.State == "present", answers[3].OK()
	command, outcome := tool.Words{"a2enmod"}, "enabled"
	if !present {
		command, outcome, isEnabled = tool.Words{"a2dismod"}, "disabled", "! "+isEnabled
		command.If(a.Force, "-f")
	}
	result := module.Result{Changed: present != (answers[1].OK() || builtIn), Data: value.NewMap("result", "Module "+a.Name+" "+outcome)}
	switch {
	case !answers[0].OK():
		return module.Result{}, errors.New("the host has no /etc/apache2/mods-available; is Apache installed?")
	case result.Changed && builtIn:
		return module.Result{}, fmt.Errorf("%s is built into Apache, and cannot be disabled", a.Name)
	case result.Changed && present && !answers[2].OK():
		return module.Result{}, fmt.Errorf("there is no module %s in /etc/apache2/mods-available", a.Name)
	case task.Check || !result.Changed:
		return result, nil
	}
	// a2enmod may succeed without doing it: it takes cgid for cgi under a threaded MPM.
	return result, tool.Do(ctx, task, "have the module "+a.Name+" "+outcome, tool.All(command.Line(a.Name), isEnabled))
}
