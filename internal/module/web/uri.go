package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/charmap"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var uriSpec = module.Spec{
	Name:    "uri",
	Summary: "Make an HTTP request from the host.",
	Notes: transportNotes + "`unix_socket` needs curl. Returns `status`, `url`, `redirected`, `cookies`, each header in lower case with underscores, " +
		"`json` if the response is JSON, and `content` if asked. With no response, `status` is -1. " +
		"Only GET, HEAD, OPTIONS and TRACE are ever sent again by a resumed run. Run on Debian 12, with forwarding and with curl; `unix_socket` and client certificates were not run.",
	Example: `- uri:
    url: https://127.0.0.1:6443/readyz
    ca_path: /etc/kubernetes/pki/ca.crt
  register: ready
  until: ready.status == 200`,
}

type uriArgs struct {
	options
	Method        string      `arg:"method" default:"GET" doc:"The HTTP method."`
	Body          value.Value `arg:"body" doc:"The request's body: text, or data for body_format to encode."`
	BodyFormat    string      `arg:"body_format" default:"raw" choices:"raw,json,form-urlencoded,form-multipart" doc:"How to encode body, and its Content-Type."`
	Src           string      `arg:"src" doc:"A file to send as the body."`
	RemoteSrc     bool        `arg:"remote_src" doc:"src is on the host."`
	StatusCode    []int       `arg:"status_code" default:"200" doc:"The statuses that mean success."`
	ReturnContent bool        `arg:"return_content" doc:"Return the body as content."`
	Follow        string      `arg:"follow_redirects" default:"safe" choices:"all,none,safe,urllib2,yes,no" doc:"safe follows only for GET and HEAD."`
	Timeout       int         `arg:"timeout" default:"30" doc:"Seconds that the server may be silent."`
	CAPath        string      `arg:"ca_path" doc:"A PEM file on the host with the authorities to trust."`
	UnixSocket    string      `arg:"unix_socket" doc:"A socket on the host to connect to."`
	Creates       string      `arg:"creates" doc:"Do nothing if this path exists."`
	Removes       string      `arg:"removes" doc:"Do nothing unless this path exists."`
	Dest          string      `arg:"dest" doc:"A file or folder on the host to save the body in."`
	remote.Attributes
}

func runURI(ctx context.Context, task *module.Task, a *uriArgs) (module.Result, error) {
	a.Method = strings.ToUpper(a.Method)
	if a.Method == "" || strings.Trim(a.Method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
		return module.Result{}, fmt.Errorf("method %q must be one word, such as GET or POST", a.Method)
	}
	if a.Body != nil && a.Src != "" {
		return module.Result{}, errors.New(`give "body" or "src", not both`)
	}
	if err := errors.Join(a.validate(), a.Validate(),
		remote.Expand(ctx, task, &a.Dest, &a.Creates, &a.Removes, &a.CAPath, &a.UnixSocket, &a.ClientCert, &a.ClientKey)); err != nil {
		return module.Result{}, err
	}
	var dest *remote.Info
	if a.Dest+a.Creates+a.Removes != "" {
		report, err := remote.Ask(ctx, task, remote.Look("dest", remote.Path(a.Dest), true)+
			remote.Look("creates", remote.Path(a.Creates), true)+remote.Look("removes", remote.Path(a.Removes), true))
		switch dest = report.Info("dest"); {
		case err != nil:
			return module.Result{}, err
		case report.Has("creates"):
			return module.Result{Data: value.NewMap("stdout", "skipped, since '"+a.Creates+"' exists")}, nil
		case a.Removes != "" && !report.Has("removes"):
			return module.Result{Data: value.NewMap("stdout", "skipped, since '"+a.Removes+"' does not exist")}, nil
		}
	}
	r := request{method: a.Method, url: a.URL, header: http.Header{}}
	if dest.Is(remote.Regular) && !a.Force {
		r.header = modifiedSince(dest)
	}
	keep := task.Journal.Once
	if safeMethod(a.Method) {
		keep = task.Journal.Remember
	}
	return tool.Keep(ctx, keep, func() (result module.Result, err error) {
		if r.body, err = a.encodeBody(ctx, task, r.header); err != nil {
			return result, err
		} else if r.body != nil {
			defer r.body.Close()
		}
		return a.exchange(ctx, task, r)
	})
}

func (a *uriArgs) exchange(ctx context.Context, task *module.Task, r request) (module.Result, error) {
	c := &client{
		options: &a.options, task: task, timeout: time.Duration(a.Timeout) * time.Second,
		follow: a.Follow, caPath: a.CAPath, unixSocket: a.UnixSocket,
	}
	start := time.Now()
	result := module.Result{Data: value.NewMap("status", -1, "url", a.URL, "redirected", false)}
	if a.ReturnContent {
		result.Data.Set("content", "")
	}
	status := -1
	response, err := c.do(ctx, r)
	switch {
	case tool.HostFault(ctx, err):
		return result, err
	case err != nil:
		result.Msg = "Request failed: " + err.Error()
	default:
		defer response.Body.Close()
		status, result.Msg = response.StatusCode, statusText(response)
		describeResponse(result.Data, a.URL, response, c.cookies)
		if err := a.takeBody(ctx, task, response, &result); err != nil {
			return result, err
		}
	}
	result.Data.Set("elapsed", remote.Elapsed(start))
	if !slices.Contains(a.StatusCode, status) {
		wanted := strings.ReplaceAll(fmt.Sprint(a.StatusCode), " ", ", ")
		result.Failed, result.Msg = true, fmt.Sprintf("Status code was %d and not %s: %s", status, wanted, result.Msg)
	}
	return result, nil
}

// reservedKeys are those of a result that a server must not be able to set with a header.
var reservedKeys = []string{"changed", "failed", "skipped", "unreachable", "msg", "json", "content", "rc", "results", "warnings"}

func describeResponse(data *value.Map, asked string, response *http.Response, cookies []*http.Cookie) {
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		key := strings.ReplaceAll(strings.ToLower(name), "-", "_")
		if !data.Has(key) && !slices.Contains(reservedKeys, key) && !strings.HasPrefix(strings.TrimLeft(key, "_"), "ansible_") {
			data.Set(key, strings.Join(response.Header[name], ", "))
		}
	}
	if location, err := response.Location(); err == nil {
		data.Set("location", location.String())
	}
	jar := value.NewMap()
	for _, cookie := range cookies {
		jar.Set(cookie.Name, cookie.Value)
	}
	var pairs []string
	for name, v := range jar.All() {
		pairs = append(pairs, value.String(name)+"="+value.String(v))
	}
	data.Update(value.NewMap("status", response.StatusCode, "cookies", jar, "cookies_string", strings.Join(pairs, "; ")))
	if first, err := parseURL(asked); err == nil {
		if first.User = nil; first.String() != response.Request.URL.String() {
			data.Update(value.NewMap("redirected", true, "url", response.Request.URL.String()))
		}
	}
}

// takeBody saves and returns the body as asked. If nothing asks for it, it is not read.
func (a *uriArgs) takeBody(ctx context.Context, task *module.Task, response *http.Response, result *module.Result) error {
	kind, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	maybeJSON := slices.Contains([]string{"json", "javascript", "text"}, kind[strings.LastIndexAny(kind, "/+")+1:])
	var source io.Reader = response.Body
	if a.Dest != "" {
		result.Data.Set("path", a.Dest)
	}
	if a.Dest != "" && slices.Contains(a.StatusCode, response.StatusCode) && response.StatusCode != http.StatusNotModified {
		body, err := spoolOf(response.Body)
		if err != nil {
			return fmt.Errorf("reading the response: %w", err)
		}
		defer body.Close()
		written, err := remote.WriteFile(ctx, task, remote.Write{
			Path: a.Dest, Name: fileName(response), Content: body.content(), Attributes: a.Attributes, Follow: true,
		})
		if err != nil {
			return err
		}
		result.Changed, source, maybeJSON = written.Changed, body.reader(), maybeJSON && body.size <= remote.ReadLimit
		written.After.Describe(result.Data).Set("path", written.Path)
	}
	if !a.ReturnContent && !maybeJSON {
		return nil
	}
	text, err := readText(source)
	if err != nil {
		return fmt.Errorf("reading the response: %w", err)
	}
	if charset := strings.ToLower(parameters["charset"]); charset == "iso-8859-1" || charset == "latin1" {
		text, _ = charmap.ISO8859_1.NewDecoder().String(text)
	}
	if a.ReturnContent {
		result.Data.Set("content", text)
	}
	if maybeJSON {
		if parsed, err := value.FromJSON([]byte(text)); err == nil {
			result.Data.Set("json", parsed)
		}
	}
	return nil
}
