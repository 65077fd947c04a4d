//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	systemFile    = bytes.Repeat([]byte("kk\x00\xff\r\n"), 500_000)
	systemFileSum = fmt.Sprintf("%x", sha256.Sum256(systemFile))
)

func systemSite(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/file":
		http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(systemFile))
	case "/SHA256SUMS":
		fmt.Fprintf(w, "%064d  other\n%s *file\n", 0, systemFileSum)
	case "/moved":
		http.Redirect(w, r, "/file", http.StatusFound)
	case "/named":
		w.Header().Set("Content-Disposition", `attachment; filename="../named.txt"`)
		fmt.Fprint(w, "named")
	case "/short":
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "only this")
	case "/silent":
		<-r.Context().Done()
	case "/private":
		if user, password, _ := r.BasicAuth(); user != "ann" || password != "open sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="kk"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	case "/echo":
		body, _ := io.ReadAll(r.Body)
		peer, _, _ := strings.Cut(r.RemoteAddr, ":")
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Reply", "yes")
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "1"})
		_ = json.NewEncoder(w).Encode(map[string]string{
			"method": r.Method, "body": string(body), "type": r.Header.Get("Content-Type"), "token": r.Header.Get("X-Token"), "peer": peer, "host": r.Host,
		})
	default:
		http.NotFound(w, r)
	}
}

// downloads is what every way of reaching a server must do.
func (r *systemRig) downloads(url string) {
	r.t.Helper()
	r.sh("rm -rf /srv/web; mkdir /srv/web")
	const state = "sha256sum </srv/web/file | cut -c-64; stat -c %a /srv/web/file"
	r.converge(`get_url: {url: "`+url+`/file", dest: /srv/web/file, checksum: "sha256:`+url+`/SHA256SUMS", mode: "0640"}`, state, systemFileSum+"\n640")
	r.sh("echo damaged >/srv/web/file")
	r.converge(`get_url: {url: "`+url+`/moved", dest: /srv/web/file, force: true}`, state, systemFileSum+"\n640")
	r.refuses(`get_url: {url: "`+url+`/named", dest: /srv/web/file, checksum: "sha256:`+strings.Repeat("0", 64)+`"}`, "did not match")
	r.refuses(`get_url: {url: "`+url+`/none", dest: /srv/web/file, force: true}`, "HTTP Error 404")
	r.refuses(`get_url: {url: "`+url+`/short", dest: /srv/web/file, force: true}`, "")
	require.Equal(r.t, systemFileSum+"\n640", r.sh(state))
	r.converge(`get_url: {url: "`+url+`/named", dest: /srv/web}`, "cd /srv; find . -type f | sort; ls /tmp | grep ^tmp", "./web/file\n./web/named.txt")
}

// requests is what forwarding and curl must both do.
func (r *systemRig) requests(url string) {
	r.t.Helper()
	r.returns(`uri: {url: "`+url+`/echo", method: POST, body: {a: [1, é]}, body_format: json, headers: {X-Token: 'a"b\c'}}`,
		"r.status == 200", "not r.changed", "r.json.method == 'POST'", "r.json.body | from_json == {'a': [1, 'é']}", "r.json.type == 'application/json'",
		"r.json.token | length == 5", "r.json.peer == '"+r.lab.Address(1)+"'", "r.x_reply == 'yes'", "r.cookies == {'session': '1'}", "'content' not in r")
	r.returns(`uri: {url: "`+url+`/private", user: ann, password: open sesame}`, "r.status == 200")
	r.returns(`uri: {url: "`+url+`/private"}`, "r.failed", "r.msg == 'Status code was 401 and not [200]: HTTP Error 401: Unauthorized'")
	r.returns(`uri: {url: "`+url+`/moved", follow_redirects: none, status_code: [301, 302]}`, "not r.failed", "r.location == '"+url+"/file'")
	r.returns(`uri: {url: "`+url+`/moved", method: HEAD}`, "r.redirected", "r.content_length == '3000000'")
	r.returns(`uri: {url: "http://127.0.0.1:9/", return_content: true}`, "r.failed", "r.status == -1", "r.content == ''")
	r.returns(`uri: {url: "`+url+`/silent", timeout: 1}`, "r.status == -1", "r.msg is search('timed out|too slow')")
}

func TestSystemWeb(t *testing.T) {
	r := newSystemRig(t)
	var requests atomic.Int64
	url := r.serve(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		systemSite(w, request)
	})
	r.downloads(url)
	r.requests(url)

	before := requests.Load()
	r.returns(`get_url: {url: "`+url+`/file", dest: /srv/web/file, checksum: "sha256:`+systemFileSum+`", mode: "0600"}`, "r.changed", "r.mode == '0600'")
	r.returns(`uri: {url: "`+url+`/echo", creates: /srv/web}`, "not r.failed", "'status' not in r")
	require.Equal(t, before, requests.Load())
	r.returns(`get_url: {url: "`+url+`/file", dest: /srv/web/file}`, "not r.changed", "r.status_code == 304")
	r.converge(`get_url: {url: "file:///srv/web/named.txt", dest: /srv/copy, tmp_dest: /opt}`, "cat /srv/copy; ls -A /opt", "named")
	r.returns(`uri: {url: "`+url+`/named", dest: /srv/saved, return_content: true}`, "r.changed", "r.content == 'named'", "r.path == '/srv/saved'")
	r.returns(`uri: {url: "`+url+`/echo", method: PUT, src: /srv/saved, remote_src: true}`, "r.json.body == 'named'")
	r.Write("files/part.txt", "from a file")
	r.returns(`uri: {url: "`+url+`/echo", method: POST, body_format: form-multipart, body: {up: {filename: part.txt}, note: hello}}`,
		"r.json.type is match('multipart/form-data; boundary=')", "'from a file' in r.json.body", "'hello' in r.json.body")
	r.returns(`uri: {url: "http://behind.invalid/echo"}, environment: {http_proxy: "`+url+`"}`, "r.json.host == 'behind.invalid'")
	r.sh("echo 'machine 10.77.0.1 login ann password wrong' >/root/.netrc")
	r.returns(`uri: {url: "`+url+`/private", user: ann, password: open sesame}`, "r.status == 200")

	// The certificate is for example.com, which the host alone takes for the test's server.
	secure := r.server(http.HandlerFunc(systemSite))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	r.sh("echo 10.77.0.1 example.com >>/etc/hosts")
	task := `uri: {url: "` + strings.Replace(secure.URL, "10.77.0.1", "example.com", 1) + `/echo"`
	r.returns(task+"}", "r.status == -1", "'unknown authority' in r.msg")
	r.returns(task+", validate_certs: false}", "r.status == 200")
	r.sh("echo '" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})) + "' >/root/ca.pem")
	r.returns(task+", ca_path: ~/ca.pem}", "r.status == 200")
	r.sh("cat /root/ca.pem >>/etc/ssl/certs/ca-certificates.crt")
	r.returns(task+"}", "r.status == 200")
}

func TestSystemWebWithoutForwarding(t *testing.T) {
	r := newSystemRig(t)
	url := r.serve(systemSite)
	r.carry("curl", "busybox")
	r.sh(`mv /usr/bin/curl /root; echo AllowTcpForwarding no >/etc/ssh/sshd_config.d/kk.conf; systemctl restart ssh`)
	r.refuses(`get_url: {url: "`+url+`/file", dest: /srv/file}`, "neither curl nor wget")
	r.run(`wait_for: {port: 22}`, `wait_for: {port: 9, state: stopped}`)

	r.sh("ln -s /bin/busybox /usr/bin/wget")
	r.downloads(url)
	r.refuses(`uri: {url: "`+url+`/echo", method: POST}`, "needs curl")

	r.sh("mv /root/curl /usr/bin")
	r.spy("curl")
	r.downloads(url)
	r.requests(url)
	argv := r.sh("cat /root/argv")
	require.Contains(t, argv, "--request POST")
	require.NotContains(t, argv, "X-Token")
	require.NotContains(t, argv, "Authorization")
}

func TestSystemDownloadNeedsLessMemoryThanItsSize(t *testing.T) {
	r := newSystemRig(t)
	const mebibytes = 200
	done, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	url := r.serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/done" {
			close(done)
			<-release
			return
		}
		chunk := make([]byte, 1<<20)
		for range mebibytes {
			_, _ = w.Write(chunk)
		}
	})
	run, wait := r.start(r.playbook(`get_url: {url: "`+url+`/big", dest: /srv/big, timeout: 120}, ignore_errors: true`, `uri: {url: "`+url+`/done"}`)...)
	<-done
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", run.Process.Pid))
	require.NoError(t, err)
	release <- struct{}{}
	wait()
	require.Equal(t, fmt.Sprint(mebibytes<<20), r.sh("stat -c %s /srv/big"))
	var peak int
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &peak)
	require.NoError(t, err)
	t.Logf("kk's peak memory: %d MiB", peak>>10)
	require.Less(t, peak>>10, mebibytes*3/4)
}

func TestSystemPostIsNotSentTwice(t *testing.T) {
	r := newSystemRig(t)
	arrived := make(chan struct{}, 2)
	url := r.serve(func(_ http.ResponseWriter, request *http.Request) {
		arrived <- struct{}{}
		<-request.Context().Done()
	})
	run := r.Command(r.playbook(`uri: {url: "` + url + `", method: POST}`)...)
	require.NoError(t, run.Start())
	<-arrived
	require.NoError(t, run.Process.Kill())
	require.Error(t, run.Wait())
	output, code := r.Try("resume")
	require.NotZero(t, code, output)
	require.Contains(t, output, "outcome unknown")
	require.Empty(t, arrived)
}
