package web

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var getURLSpec = module.Spec{
	Name: "get_url", Check: true,
	Summary: "Download a URL to a file on the host.",
	Notes: transportNotes + "The download passes through a temporary file in kk's $TMPDIR, so it crosses the SSH link twice. " +
		"A file that has the `checksum` already is not fetched, and one that fails it never reaches the host. " +
		"Run on Debian 12, with forwarding, with curl and with BusyBox's wget.",
	Example: `- get_url:
    url: https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubectl
    checksum: sha256:https://dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubectl.sha256
    dest: /usr/local/bin/kubectl
    mode: "0755"`,
}

type getURLArgs struct {
	options
	Dest     string `arg:"dest" required:"true" doc:"The file, or a folder in which the server or the URL names it."`
	Checksum string `arg:"checksum" doc:"ALGORITHM:DIGEST, or ALGORITHM:URL of a list of digests; md5, sha1, sha224, sha256, sha384 or sha512."`
	Backup   bool   `arg:"backup" doc:"Keep the old file under a dated name."`
	Timeout  int    `arg:"timeout" default:"10" doc:"Seconds that the server may be silent."`
	TmpDest  string `arg:"tmp_dest" doc:"A folder on the host that the file arrives in, before it is copied to dest."`
	remote.Attributes
}

// download is one get_url task, with what was at dest before it.
type download struct {
	*getURLArgs
	client  *client
	want    checksum
	old     *remote.Info
	oldSHA1 string
}

func runGetURL(ctx context.Context, task *module.Task, a *getURLArgs) (module.Result, error) {
	if err := errors.Join(a.validate(), a.Validate(), remote.Expand(ctx, task, &a.Dest, &a.TmpDest, &a.ClientCert, &a.ClientKey)); err != nil {
		return module.Result{}, err
	}
	d := &download{getURLArgs: a, client: &client{options: &a.options, task: task, timeout: time.Duration(a.Timeout) * time.Second}}
	var err error
	if d.want, err = resolveChecksum(ctx, d.client, a.Checksum); err != nil {
		return module.Result{}, err
	}
	script := "d=" + remote.Path(a.Dest) + "\n" + remote.Look("dest", `"$d"`, true) + `[ -f "$d" ] || exit 0` + "\n"
	if d.want.digest != "" && !a.Force {
		script += fmt.Sprintf(`case $(kk_sum %s <"$d") in %s*) kk_say matches; exit 0;; esac`+"\n", d.want.algorithm, d.want.digest)
	}
	report, err := remote.Ask(ctx, task, script+`kk_say sha1 "$(kk_sum sha1 <"$d")"`)
	if err != nil {
		return module.Result{}, err
	}
	d.old, d.oldSHA1 = report.Info("dest"), report.Sum("sha1")
	if report.Has("matches") {
		return d.keep(ctx, module.Result{Msg: "file already exists", Data: d.data()})
	}
	result, err := tool.Keep(ctx, task.Journal.Remember, func() (module.Result, error) { return d.fetch(ctx) })
	if err == nil && result.Data.At("status_code") == int64(http.StatusNotModified) {
		return d.keep(ctx, result)
	}
	return result, err
}

func (d *download) data() *value.Map {
	return value.NewMap("url", d.URL, "dest", d.Dest, "checksum_src", nil, "checksum_dest", nil, "elapsed", 0)
}

// keep sets the attributes of a file whose content is right.
func (d *download) keep(ctx context.Context, result module.Result) (module.Result, error) {
	change, err := remote.SetAttributes(ctx, d.client.task, d.Dest, d.Attributes)
	result.Changed, result.Diffs = change.Changed, change.Diffs
	change.After.Describe(result.Data)
	return result, err
}

func (d *download) fetch(ctx context.Context) (module.Result, error) {
	r := request{method: http.MethodGet, url: d.URL}
	if d.old.Is(remote.Regular) && !d.Force && d.want.digest == "" {
		r.header = modifiedSince(d.old)
	}
	certain := d.old == nil && d.client.task.Check
	if certain {
		r.method = http.MethodHead
	}
	result, start := module.Result{Data: d.data()}, time.Now()
	response, err := d.client.do(ctx, r)
	if tool.HostFault(ctx, err) {
		return result, err
	} else if err != nil {
		result.Failed, result.Msg = true, "Request failed: "+err.Error()
		return result, nil
	}
	defer response.Body.Close()
	result.Msg = statusText(response)
	result.Data.Set("status_code", response.StatusCode)
	switch {
	case response.StatusCode == http.StatusNotModified && d.old.Is(remote.Regular):
	case response.StatusCode != http.StatusOK:
		result.Data.Set("response", result.Msg)
		result.Failed, result.Msg = true, "Request failed: "+result.Msg
	case certain:
		result.Changed = true
	default:
		err = d.store(ctx, response, &result)
	}
	result.Data.Set("elapsed", remote.Elapsed(start))
	return result, err
}

// store checks the body, and only then sends it to the host.
func (d *download) store(ctx context.Context, response *http.Response, result *module.Result) error {
	hashes := map[string]hash.Hash{}
	var writers []io.Writer
	for _, name := range []string{"md5", "sha1", d.want.algorithm} {
		if name != "" && hashes[name] == nil {
			hashes[name] = algorithms[name]()
			writers = append(writers, hashes[name])
		}
	}
	sum := func(name string) string { return hex.EncodeToString(hashes[name].Sum(nil)) }
	body, err := spoolOf(io.TeeReader(response.Body, io.MultiWriter(writers...)))
	if err != nil {
		return fmt.Errorf("downloading %s: %w", redacted(d.URL), err)
	}
	defer body.Close()
	result.Data.Update(value.NewMap("checksum_src", sum("sha1"), "md5sum", sum("md5")))
	if d.want.digest != "" && sum(d.want.algorithm) != d.want.digest {
		result.Failed = true
		result.Msg = fmt.Sprintf("The checksum for %s did not match %s; it was %s.", redacted(d.URL), d.want.digest, sum(d.want.algorithm))
		return nil
	}
	write := remote.Write{Path: d.Dest, Content: body.content(), Attributes: d.Attributes, Backup: d.Backup, Follow: true}
	if d.old.Is(remote.Directory) || strings.HasSuffix(d.Dest, "/") {
		write.Name = fileName(response)
	}
	written, err := d.place(ctx, write, sum("sha1"))
	// After a crash the file may be there already; what counts is what was there at first.
	result.Changed = written.Changed || write.Name == "" && d.oldSHA1 != sum("sha1")
	if write.Name != "" {
		result.Data.Set("dest", written.Path)
	}
	if d.oldSHA1 != "" {
		result.Data.Set("checksum_dest", d.oldSHA1)
	}
	if written.BackupFile != "" {
		result.Data.Set("backup_file", written.BackupFile)
	}
	written.After.Describe(result.Data)
	return err
}

// place writes the file, by way of tmp_dest if there is one.
func (d *download) place(ctx context.Context, write remote.Write, sum string) (remote.Written, error) {
	task := d.client.task
	if d.TmpDest == "" || task.Check {
		return remote.WriteFile(ctx, task, write)
	}
	staged := path.Join(d.TmpDest, ".kk-"+sum)
	if _, err := remote.WriteFile(ctx, task, remote.Write{Path: staged, Content: write.Content, Attributes: remote.Attributes{Mode: "0600"}}); err != nil {
		return remote.Written{}, err
	}
	write.Content = remote.HostFile(staged)
	written, err := remote.WriteFile(ctx, task, write)
	return written, errors.Join(err, tool.Do(ctx, task, "remove "+staged, "rm -f "+remote.Path(staged)))
}
