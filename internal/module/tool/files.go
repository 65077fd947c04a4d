package tool

import (
	"context"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// Edit changes the text of a file that the whole system reads. A new one gets
// its folders and mode 0644, whatever the umask; an old one keeps its mode.
func Edit(ctx context.Context, task *module.Task, path string, backup bool, change func(old string) (string, error)) (remote.Written, error) {
	old, err := remote.ReadFile(ctx, task, path)
	if err != nil {
		return remote.Written{}, err
	}
	text, err := change(old.Text)
	if err != nil || text == old.Text {
		return remote.Written{}, err
	}
	write := remote.Write{Path: path, Content: remote.Text(text), Backup: backup, Follow: true}
	if !old.Exists() {
		write.Mode, write.Parents = "0644", &remote.Attributes{Mode: "0755"}
	}
	return remote.WriteFile(ctx, task, write)
}

// Write is Edit to a fixed text.
func Write(ctx context.Context, task *module.Task, path, text string) error {
	_, err := Edit(ctx, task, path, false, func(string) (string, error) { return text, nil })
	return err
}
