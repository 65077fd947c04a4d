package security

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var limitsSpec = module.Spec{
	Name: "pam_limits", Aliases: []string{"community.general.pam_limits"}, Check: true,
	Summary: "Set a resource limit for logins.",
	Notes:   "A backup is made only when the file changes. Run on Debian 12.",
	Example: `- pam_limits:
    domain: "*"
    limit_type: hard
    limit_item: core
    value: "0"`,
}

type limitsArgs struct {
	Domain  string `arg:"domain" required:"true" doc:"A user, @group, range or *."`
	Type    string `arg:"limit_type" required:"true" choices:"soft,hard,-" doc:"Which limit; - is both."`
	Item    string `arg:"limit_item" required:"true" choices:"as,chroot,core,cpu,data,fsize,locks,maxlogins,maxsyslogins,memlock,msgqueue,nice,nofile,nproc,priority,rss,rtprio,sigpending,stack" doc:"The resource."`
	Value   string `arg:"value" required:"true" doc:"A number, or unlimited."`
	UseMax  bool   `arg:"use_max" doc:"Keep a higher value that the file has."`
	UseMin  bool   `arg:"use_min" doc:"Keep a lower value that the file has."`
	Dest    string `arg:"dest" default:"/etc/security/limits.conf" doc:"The file, which is made if it is missing."`
	Comment string `arg:"comment" doc:"A comment for the line, when it is written."`
	Backup  bool   `arg:"backup" doc:"Keep the old file under a dated name."`
}

// amount orders the values of an item.
func (a *limitsArgs) amount(text string) (float64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case a.Item == "chroot":
		return 0, nil
	case a.Item == "nice" || a.Item == "priority":
		if err != nil || n < -20 || n > 19 {
			return 0, fmt.Errorf("%s takes a number from -20 to 19, not %q", a.Item, text)
		}
	case text == "unlimited" || text == "infinity" || n == -1:
		return math.Inf(1), nil
	case err != nil || n < 0:
		return 0, fmt.Errorf("%s takes a number from 0 up, or unlimited, not %q", a.Item, text)
	}
	return float64(n), nil
}

func runLimits(ctx context.Context, task *module.Task, a *limitsArgs) (module.Result, error) {
	wanted, err := a.amount(a.Value)
	if err = errors.Join(err, tool.Word("domain", a.Domain), tool.OneLine("value", a.Value), tool.OneLine("comment", a.Comment)); err != nil {
		return module.Result{}, err
	}
	if a.UseMax && a.UseMin {
		return module.Result{}, errors.New(`"use_max" and "use_min" exclude each other`)
	}
	result := module.Result{Data: value.NewMap()}
	written, err := tool.Edit(ctx, task, a.Dest, a.Backup, func(old string) (string, error) {
		lines := tool.Lines(old)
		result.Msg = ""
		for i, line := range lines {
			setting, comment, _ := strings.Cut(line, "#")
			f := strings.Fields(setting)
			if len(f) != 4 || !slices.Equal(f[:3], []string{a.Domain, a.Type, a.Item}) {
				continue
			}
			has, err := a.amount(f[3])
			if keep := f[3] == a.Value || err == nil && (a.UseMax && has >= wanted || a.UseMin && has <= wanted); !keep {
				lines[i] = a.line(comment)
			}
			result.Msg = lines[i] + "\n"
		}
		if result.Msg == "" {
			lines, result.Msg = append(lines, a.line("")), a.line("")+"\n"
		}
		return rejoin(old, lines), nil
	})
	if written.BackupFile != "" {
		result.Data.Set("backup_file", written.BackupFile)
	}
	result.Changed, result.Diffs = written.Changed, written.Diffs
	return result, err
}

func (a *limitsArgs) line(comment string) string {
	fields := []string{a.Domain, a.Type, a.Item, a.Value}
	if a.Comment != "" {
		comment = a.Comment
	}
	if comment != "" {
		fields = append(fields, "#"+comment)
	}
	return strings.Join(fields, "\t")
}

// rejoin returns the text of edited lines. A missing last newline alone is no reason to write a file.
func rejoin(old string, lines []string) string {
	if slices.Equal(lines, tool.Lines(old)) {
		return old
	}
	return tool.Text(lines)
}
