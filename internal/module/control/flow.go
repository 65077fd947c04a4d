package control

import (
	"context"
	"errors"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

func flowModules() []*module.Module {
	const readEarly = "It is read before the run starts, so its name cannot use host variables or facts. "
	return []*module.Module{
		define(module.Spec{
			Name: "meta", Summary: "Act on the run itself.", FreeForm: "action",
			Notes:   "A run keeps the inventory that it started with, so refresh_inventory is not supported.",
			Example: "- meta: flush_handlers\n",
		}, meta),
		define(module.Spec{
			Name: "include_tasks", Summary: "Run the tasks of a file that is chosen when the task is reached.", FreeForm: "file",
			Notes:   "The task's own when and tags decide only whether the file is included.",
			Example: "- include_tasks: \"setup-{{ ansible_os_family }}.yaml\"\n",
		}, includeTasks),
		define(module.Spec{
			Name: "include_role", Summary: "Run a role that is chosen when the task is reached.",
			Example: "- include_role:\n    name: web\n    tasks_from: upgrade\n",
		}, includeRole),
		define(module.Spec{
			Name: "import_tasks", Summary: "Put the tasks of a file in this place.", FreeForm: "file",
			Notes:   readEarly + "The task's keywords apply to each task of the file.",
			Example: "- import_tasks: firewall.yaml\n  tags: firewall\n",
		}, imported[taskFileArgs]),
		define(module.Spec{
			Name: "import_role", Summary: "Put a role in this place.",
			Notes:   readEarly + "The task's keywords apply to each task of the role.",
			Example: "- import_role:\n    name: web\n",
		}, imported[roleArgs]),
		define(module.Spec{
			Name: "async_status", Summary: "Look at a task that was started with async and `poll: 0`.",
			Notes:   "It knows only the jobs of the same run.",
			Example: "- async_status:\n    jid: \"{{ job.ansible_job_id }}\"\n  register: state\n  until: state is finished\n  retries: 30\n",
		}, asyncStatus),
	}
}

type metaArgs struct {
	Action string `arg:"action" required:"true" choices:"flush_handlers,end_host,end_play,end_batch,end_role,clear_facts,clear_host_errors,reset_connection,noop" doc:"What to do."`
}

func meta(_ context.Context, run Run, _ *module.Task, args *metaArgs) (module.Result, error) {
	run.Affect(Meta, value.NewMap("action", args.Action))
	return module.Result{}, nil
}

type taskFileArgs struct {
	File string `arg:"file" required:"true" doc:"The file of tasks."`
}

type applyArgs struct {
	Apply *value.Map `arg:"apply" doc:"Keywords for each included task, such as become or tags."`
}

type includeTasksArgs struct {
	taskFileArgs
	applyArgs
}

func includeTasks(_ context.Context, run Run, _ *module.Task, args *includeTasksArgs) (module.Result, error) {
	path, err := run.FindTasks(args.File)
	run.Affect(IncludeTasks, value.NewMap("file", path))
	return module.Result{Data: value.NewMap("include", args.File)}, err
}

type roleArgs struct {
	Name            string `arg:"name,role" required:"true" doc:"The role."`
	TasksFrom       string `arg:"tasks_from" doc:"The file in tasks/ to use in place of main."`
	VarsFrom        string `arg:"vars_from" doc:"The file in vars/ to use in place of main."`
	DefaultsFrom    string `arg:"defaults_from" doc:"The file in defaults/ to use in place of main."`
	HandlersFrom    string `arg:"handlers_from" doc:"The file in handlers/ to use in place of main."`
	Public          bool   `arg:"public" doc:"Show the role's variables to the rest of the play. An import does so unless this is false."`
	AllowDuplicates bool   `arg:"allow_duplicates" default:"true" doc:"Run the role even if it has run with the same variables."`
	Validate        bool   `arg:"rolespec_validate" default:"true" doc:"Check variables against the role's argument_specs."`
}

type includeRoleArgs struct {
	roleArgs
	applyArgs
}

// RoleUse says which role to use, and how.
type RoleUse struct {
	Name string
	// The files to use in place of main.
	TasksFrom, VarsFrom, DefaultsFrom, HandlersFrom string
	// Included is true for include_role and import_role, where the other three apply.
	Included, Public, AllowDuplicates, SkipValidation bool
}

// RoleUseOf reads the data of an IncludeRole effect.
func RoleUseOf(data *value.Map) RoleUse {
	text := func(key string) string { return value.String(data.At(key)) }
	return RoleUse{
		Name: text("name"), TasksFrom: text("tasks"), VarsFrom: text("vars"), DefaultsFrom: text("defaults"), HandlersFrom: text("handlers"),
		Included: true, Public: data.At("public") == true, AllowDuplicates: data.At("again") == true, SkipValidation: data.At("validate") == false,
	}
}

func includeRole(_ context.Context, run Run, _ *module.Task, args *includeRoleArgs) (module.Result, error) {
	if args.Name == "" {
		return module.Result{}, errors.New("include_role needs a name that is not empty")
	}
	data := value.NewMap("name", args.Name, "tasks", args.TasksFrom, "vars", args.VarsFrom, "defaults", args.DefaultsFrom,
		"handlers", args.HandlersFrom, "public", args.Public, "again", args.AllowDuplicates, "validate", args.Validate)
	run.Affect(IncludeRole, data)
	return module.Result{}, run.CheckRole(RoleUseOf(data))
}

// imported is reached only through a templated action, as the loader replaces every other import.
func imported[A any](context.Context, Run, *module.Task, *A) (module.Result, error) {
	return module.Result{}, errors.New("an import cannot be named by a template")
}

type asyncStatusArgs struct {
	ID   string `arg:"jid" required:"true" doc:"The ansible_job_id that the task returned."`
	Mode string `arg:"mode" choices:"status,cleanup" default:"status" doc:"cleanup removes the job's files from the host."`
}

func asyncStatus(ctx context.Context, run Run, _ *module.Task, args *asyncStatusArgs) (module.Result, error) {
	return run.JobStatus(ctx, args.ID, args.Mode == "cleanup")
}
