package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

// fetchScript prints the headers, a NUL, and then a small body, or the name of the file that holds a large one.
const fetchScript = `export LC_ALL=C
body=$(mktemp) || exit
if command -v curl >/dev/null; then %s
elif command -v wget >/dev/null; then %s
else echo "the host has neither curl nor wget" >&2; false
fi || { code=$?; rm -f "$body"; exit $code; }
if [ "$(wc -c <"$body")" -gt 1000000 ]; then printf '\000F%%s' "$body"; else printf '\000B'; cat "$body"; rm -f "$body"; fi`

// throughTool makes one request with the host's curl or wget.
func (c *client) throughTool(req *http.Request, body *spool) (*http.Response, error) {
	ctx := req.Context()
	curl, err := c.curl(req, body)
	if err != nil {
		return nil, err
	}
	call := host.Call{Script: fmt.Sprintf(fetchScript, curl, c.wget(req)), Repeatable: safeMethod(req.Method)}
	if body != nil {
		call.Input = body.content().Input("")
	}
	result, err := c.task.Host.Run(ctx, call)
	if err != nil {
		return nil, err
	}
	head, rest, _ := bytes.Cut(result.Stdout, []byte{0})
	if result.ExitCode != 0 || len(rest) == 0 {
		what := "make the request from the host, as sshd forbids forwarding"
		if c.unixSocket != "" {
			what = "reach " + c.unixSocket + " with the host's curl"
		}
		return nil, tool.Output{Code: max(result.ExitCode, 1), Stdout: string(head), Stderr: string(result.Stderr)}.Err(what)
	}
	response, err := parseHead(string(head))
	if err != nil {
		return nil, err
	}
	response.Request, response.Body = req, io.NopCloser(bytes.NewReader(rest[1:]))
	if rest[0] == 'F' {
		path := string(rest[1:])
		content, err := spoolHostFile(ctx, c.task, path)
		remove := func() error { return tool.Do(ctx, c.task, "remove "+path, "rm -f "+remote.Path(path)) }
		if err != nil {
			return nil, errors.Join(err, remove())
		}
		// The file stays until the body is used, as a resumed run would fetch it from there again.
		response.Body = readCloser{content.reader(), closerFunc(func() error { return errors.Join(content.Close(), remove()) })}
	}
	return response, nil
}

// curl gives the URL and headers on standard input, where other users cannot read them.
func (c *client) curl(req *http.Request, body *spool) (string, error) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	config := []string{`url = "` + escape.Replace(req.URL.String()) + `"`}
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		line := name + ": " + req.Header.Get(name)
		if err := errors.Join(tool.OneLine("headers", line), tool.Word("headers", name)); err != nil || name[0] == '@' {
			return "", errors.Join(err, fmt.Errorf("%q is not a valid header", name))
		}
		config = append(config, `header = "`+escape.Replace(line)+`"`)
	}
	command := tool.Words{"curl", "-q", "--silent", "--show-error", "--globoff", "--config", "-", "--dump-header", "-"}
	command.If(req.Method == http.MethodHead, "--head")
	command.If(req.Method != http.MethodHead, "--request", req.Method)
	command.If(!c.ValidateCerts, "--insecure")
	command.If(!c.UseProxy, "--noproxy", "*")
	timeout := strconv.Itoa(int(c.timeout.Seconds()))
	command.If(c.timeout > 0, "--connect-timeout", timeout, "--speed-limit", "1", "--speed-time", timeout)
	line := command.Line() + ` --output "$body"`
	for _, file := range [][2]string{{"cacert", c.caPath}, {"cert", c.ClientCert}, {"key", c.ClientKey}, {"unix-socket", c.unixSocket}} {
		if file[1] != "" {
			line += " --" + file[0] + " " + remote.Path(file[1])
		}
	}
	if body != nil {
		line += ` --data-binary "@$kk_input"`
	}
	if req.Method == http.MethodHead {
		line += ` && : >"$body"`
	}
	return "printf %s " + host.Quote(tool.Text(config)) + " | " + line, nil
}

// wget keeps to the options that BusyBox has too. They all go in argv, so nothing private may be among them.
func (c *client) wget(req *http.Request) string {
	if req.Method != http.MethodGet && req.Method != http.MethodHead || c.Headers.Len() > 0 ||
		req.Header.Get("Authorization") != "" || c.caPath+c.ClientCert+c.unixSocket != "" {
		return `echo "this request needs curl, and the host has only wget" >&2; false`
	}
	command := tool.Words{"wget", "-q", "-S", "-U", c.Agent}
	command.If(!c.ValidateCerts, "--no-check-certificate")
	command.If(!c.UseProxy, "--proxy=off")
	// wget fails on an error status too, which is an answer; but a success status with a failure is a body cut short.
	return `head=$(` + command.Line() + ` -O "$body" ` + host.Quote(req.URL.String()) + ` 2>&1); code=$?; printf '%s\n' "$head"
[ $code = 0 ] || printf '%s\n' "$head" | grep -q '^ *HTTP/[0-9.]* [45]'`
}

// parseHead reads the last of the responses whose headers curl or wget printed.
func parseHead(head string) (*http.Response, error) {
	var response *http.Response
	for _, line := range tool.Lines(head) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "HTTP/") {
			_, status, _ := strings.Cut(line, " ")
			code, _, _ := strings.Cut(status, " ")
			response = &http.Response{Status: status, Header: http.Header{}, Body: http.NoBody}
			response.StatusCode, _ = strconv.Atoi(code)
		} else if name, text, ok := strings.Cut(line, ":"); ok && response != nil && name != "wget" {
			response.Header.Add(name, strings.TrimSpace(text))
		}
	}
	if response == nil || response.StatusCode == 0 {
		return nil, fmt.Errorf("the host's HTTP client printed no status: %q", head)
	}
	return response, nil
}

func safeMethod(method string) bool {
	return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}, method)
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }
