package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

var haproxySpec = module.Spec{
	Name:    "kk.haproxy",
	Summary: "Unpack haproxy's image, so that systemd can run it before there is a kubelet.",
	Notes:   needsLock,
	Example: `- kk.haproxy: {blobs: "{{ kk_blobs }}", image: "{{ kk.haproxy }}"}`,
}

type haproxyArgs struct {
	Blobs
	Image *value.Map `arg:"image" required:"true" doc:"An entry of a bundle's manifest."`
}

// haproxyHome is not under /var, which is often mounted noexec. Nor is it under a lib folder: SELinux would take
// haproxy for a library, and give it no service's domain to run in.
const haproxyHome = "/opt/kk-haproxy"

// haproxyRoot is where an image is unpacked. It is there whole, or not at all.
func haproxyRoot(image blob.Digest) (string, error) {
	if err := image.Check(); err != nil {
		return "", err
	}
	return haproxyHome + "/haproxy-" + image.Hex()[:16], nil
}

// unpackHAProxy links the program, wherever the image's PATH finds it, to /haproxy for the unit.
const unpackHAProxy = `staging=` + haproxyHome + `/haproxy-unpacking
rm -rf "$staging"
mkdir -p "$staging"
chmod 700 ` + haproxyHome + `
tar -xf "$kk_input" -C "$staging"
chmod 755 "$staging"
rm -rf "$staging/haproxy" "$staging/.kk-check"
said="it has no haproxy in its PATH, $search"
IFS=:
for folder in $search; do
  if [ -e "$staging$folder/haproxy" ] || [ -L "$staging$folder/haproxy" ]; then
    ln -s "$folder/haproxy" "$staging/haproxy"
    if said=$(chroot "$staging" /haproxy -v 2>&1); then said=; fi
    break
  fi
done
unset IFS
[ -z "$said" ] || kk_fail "$said"
sync -f "$staging"
mv "$staging" "$root"
sync ` + haproxyHome + "\n"

func runHAProxy(ctx context.Context, t *module.Task, a *haproxyArgs) (module.Result, error) {
	image, err := decode[bundle.Image]("image", a.Image)
	if err != nil {
		return module.Result{}, err
	}
	root, err := haproxyRoot(image.Digest)
	if err != nil {
		return module.Result{}, err
	}
	head := changing() + "root=" + root + "\n"
	report, err := ask(ctx, t, head+`if [ -L "$root/haproxy" ]; then kk_say present; else rm -rf "$root"; fi`, nil)
	if err != nil || report.Has("present") {
		return module.Result{}, err
	}
	if err := a.unpack(ctx, t, head, image); err != nil {
		return module.Result{}, fmt.Errorf("cannot unpack %s: %w", image.Name, err)
	}
	return module.Result{Changed: true}, nil
}

func (a *haproxyArgs) unpack(ctx context.Context, t *module.Task, head string, image bundle.Image) error {
	search, err := imagePath(a.store(), image)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error { return bundle.WriteRootFS(w, a.store(), image) }
	size, err := measure(image.Digest, write)
	if err != nil {
		return err
	}
	_, err = ask(ctx, t, head+"search="+host.Quote(search)+"\n"+unpackHAProxy, &host.Input{Size: size, Near: haproxyHome, Open: piped(write)})
	return err
}

// imagePath returns the PATH that an image's programs run with.
func imagePath(store blob.Store, image bundle.Image) (string, error) {
	var manifest struct{ Config struct{ Digest blob.Digest } }
	var config struct{ Config struct{ Env []string } }
	data, err := store.Read(image.Digest)
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	if err == nil {
		data, err = store.Read(manifest.Config.Digest)
	}
	if err == nil {
		err = json.Unmarshal(data, &config)
	}
	search := "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	for _, setting := range config.Config.Env {
		if path, ok := strings.CutPrefix(setting, "PATH="); ok {
			search = path
		}
	}
	return search, err
}

// flattened holds the size of each image's files. Finding it means decompressing them, which once is enough for all hosts.
var flattened struct {
	sync.Mutex
	sizes map[blob.Digest]int64
}

func measure(image blob.Digest, write func(io.Writer) error) (int64, error) {
	flattened.Lock()
	defer flattened.Unlock()
	if size, ok := flattened.sizes[image]; ok {
		return size, nil
	}
	var size counter
	if err := write(&size); err != nil {
		return 0, err
	}
	if flattened.sizes == nil {
		flattened.sizes = map[blob.Digest]int64{}
	}
	flattened.sizes[image] = int64(size)
	return int64(size), nil
}

type counter int64

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}
