// Package web makes HTTP requests as seen from a host, which needs no HTTP client of its own.
package web

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{module.Define(getURLSpec, runGetURL), module.Define(uriSpec, runURI)}
}

const transportNotes = "kk makes the request itself, through the SSH connection, so names, routes, proxy variables, ~/.netrc and trusted authorities are the host's. " +
	"Where sshd forbids forwarding, it uses the host's curl, or wget for a plain GET. " +
	"Credentials are not sent on to another server after a redirect. FTP, Digest and GSSAPI authentication, and `ciphers` are refused. "

// options are the arguments that get_url and uri share.
type options struct {
	URL            string     `arg:"url" required:"true" doc:"An http, https or file URL."`
	Headers        *value.Map `arg:"headers" doc:"More request headers."`
	Username       string     `arg:"url_username,username,user" doc:"The user for Basic authentication."`
	Password       string     `arg:"url_password,password" secret:"true" doc:"The password for Basic authentication."`
	ForceBasicAuth bool       `arg:"force_basic_auth" doc:"Send the password at once, not only when the server asks."`
	Force          bool       `arg:"force" doc:"Ask for a fresh copy, however new dest is."`
	Agent          string     `arg:"http_agent" default:"ansible-httpget" doc:"The User-Agent header."`
	ValidateCerts  bool       `arg:"validate_certs" default:"true" doc:"Check the server's certificate."`
	ClientCert     string     `arg:"client_cert" doc:"A PEM file on the host with the client's certificate, and perhaps its key."`
	ClientKey      string     `arg:"client_key" doc:"A PEM file on the host with the client's key."`
	UseProxy       bool       `arg:"use_proxy" default:"true" doc:"Honour http_proxy, https_proxy and no_proxy."`
	UseNetrc       bool       `arg:"use_netrc" default:"true" doc:"Take credentials from ~/.netrc on the host."`
	Decompress     bool       `arg:"decompress" default:"true" doc:"Undo a Content-Encoding of gzip."`
	Unredirected   []string   `arg:"unredirected_headers" doc:"Headers to leave out after a redirect."`
	Ciphers        []string   `arg:"ciphers" doc:"Not supported."`
	UseGSSAPI      bool       `arg:"use_gssapi" doc:"Not supported."`
}

func (o *options) validate() error {
	return tool.Refuse("kk's HTTP client lacks it", map[string]bool{"ciphers": len(o.Ciphers) > 0, "use_gssapi": o.UseGSSAPI})
}
