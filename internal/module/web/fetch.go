package web

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"time"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

func plainClient(task *module.Task, validateCerts bool) *client {
	return &client{task: task, timeout: 30 * time.Second, options: &options{
		Agent: "ansible-httpget", ValidateCerts: validateCerts, UseProxy: true, UseNetrc: true, Decompress: true,
	}}
}

// Text returns a small document, such as a key, as the host would get it. It is journalled.
func Text(ctx context.Context, task *module.Task, url string, validateCerts bool) (string, error) {
	return plainClient(task, validateCerts).text(ctx, url)
}

// Save downloads a URL to a path on the host, even in check mode. It is journalled.
func Save(ctx context.Context, task *module.Task, url, dest string) error {
	writer := *task
	writer.Check, writer.Diff = false, false
	_, err := task.Journal.Remember(ctx, func() (value.Value, error) {
		response, err := plainClient(task, true).get(ctx, url)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		body, err := spoolOf(response.Body)
		if err != nil {
			return nil, fmt.Errorf("downloading %s: %w", response.Request.URL, err)
		}
		defer body.Close()
		_, err = remote.WriteFile(ctx, &writer, remote.Write{Path: dest, Content: body.content(), Attributes: remote.Attributes{Mode: "0644"}})
		return nil, err
	})
	return err
}

func (c *client) text(ctx context.Context, url string) (string, error) {
	text, err := c.task.Journal.Remember(ctx, func() (value.Value, error) {
		response, err := c.get(ctx, url)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		return readText(response.Body)
	})
	return value.String(text), err
}

// get is do for a GET that must succeed.
func (c *client) get(ctx context.Context, url string) (*http.Response, error) {
	response, err := c.do(ctx, request{method: http.MethodGet, url: url})
	if err != nil {
		return nil, fmt.Errorf("cannot fetch %s: %w", redacted(url), err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("cannot fetch %s: %s", redacted(url), statusText(response))
	}
	return response, nil
}

func redacted(url string) string {
	if parsed, err := parseURL(url); err == nil {
		return parsed.Redacted()
	}
	return "the URL"
}

func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, remote.ReadLimit+1))
	if len(data) > remote.ReadLimit {
		return "", fmt.Errorf("the response is larger than %d MiB, the most that kk reads into memory; save it with get_url", remote.ReadLimit>>20)
	}
	return string(data), err
}

// fileName is the name that a response should have in a folder. The server cannot choose another folder.
func fileName(response *http.Response) string {
	if _, parameters, err := mime.ParseMediaType(response.Header.Get("Content-Disposition")); err == nil {
		if name := path.Base(parameters["filename"]); tool.FileName("", name) == nil {
			return name
		}
	}
	return urlFileName(response.Request.URL.String())
}

func modifiedSince(info *remote.Info) http.Header {
	return http.Header{"If-Modified-Since": {time.Unix(int64(info.Mtime), 0).UTC().Format(http.TimeFormat)}}
}
