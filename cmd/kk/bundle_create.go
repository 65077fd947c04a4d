package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
	"kk.dev/kk/internal/engine"
	"kk.dev/kk/internal/gather"
	"kk.dev/kk/internal/ui"
)

type bundleCreation struct {
	files, architectures   []string
	output, since, signKey string
	sources                gather.Options
}

func newBundleCreate(*app) *cobra.Command {
	c := bundleCreation{sources: gather.Options{Refresh: true, WithKK: true, WarnOfAddons: true, Progress: os.Stderr}}
	cmd := &cobra.Command{
		Use:   "create -f FILE -o BUNDLE",
		Short: "Put all that a cluster needs into one archive",
		Long: "Work out all that a cluster needs, fetch it into kk's cache, and write it as one archive:\n" +
			"programs, images, add-ons, packages and kk itself. Run again, it carries on where it stopped.",
		Example: "  kk bundle create -f cluster.yaml -o site.tar\n" +
			"  kk bundle create -f cluster.yaml -o site.tar --arch amd64,arm64 --kk-binary kk-linux-arm64\n" +
			"  kk bundle create -f cluster.yaml -o update.tar --since site.tar --sign-key ~/.ssh/id_ed25519",
		Args: usage(func(cmd *cobra.Command, args []string) error {
			return errors.Join(cobra.NoArgs(cmd, args), c.checkFlags())
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal ends kk at once
			err := c.run(ctx)
			if err != nil && ctx.Err() != nil {
				return exitError{engine.ExitStopped, errors.New("interrupted; the same command carries on from what was fetched")}
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&c.files, "filename", "f", nil, "the `FILE` that describes the cluster")
	flags.StringVarP(&c.output, "output", "o", "", "write the bundle to this `FILE`")
	flags.StringSliceVar(&c.architectures, "arch", nil, "the hosts' `ARCHITECTURES`: amd64, arm64 or both, in place of spec.architectures")
	flags.StringArrayVar(&c.sources.KKBinaries, "kk-binary", nil, "put this `FILE` in as the kk for Linux, and not this program; may be given for each architecture")
	flags.StringVar(&c.since, "since", "", "leave out what this earlier `BUNDLE` holds")
	flags.StringVar(&c.signKey, "sign-key", "", "sign with the SSH key in this `FILE`; a public key stands for one in the agent")
	addSourceFlags(flags, &c.sources)
	return cmd
}

func (c *bundleCreation) checkFlags() error {
	var problems []error
	if len(c.files) == 0 {
		problems = append(problems, errors.New("name the cluster's file with -f"))
	}
	if c.output == "" || c.output == "-" {
		problems = append(problems, errors.New("name the file to write with -o"))
	}
	for _, arch := range c.architectures {
		if arch != "amd64" && arch != "arm64" {
			problems = append(problems, fmt.Errorf("--arch takes amd64 and arm64, not %q", arch))
		}
	}
	return errors.Join(problems...)
}

func (c *bundleCreation) run(ctx context.Context) error {
	// All that can be refused is, before the downloads.
	file, fileErr := readCluster(c.files)
	blobs, storeErr := blobStore()
	problems := []error{fileErr, storeErr, c.checkOutput()}
	var options bundle.WriteOptions
	var err error
	if c.since != "" {
		if options.Since, err = bundle.Open(c.since); err == nil {
			defer options.Since.Close()
		}
	}
	if err := errors.Join(append(problems, err)...); err != nil {
		return err
	}
	// Hooks are not bundled, but a mistake in one is better found here than at the site.
	if err := captureHooks(ctx, file.Dir, &file.Spec.Hooks, blobs); err != nil {
		warn(strings.ReplaceAll(err.Error(), "\n", "\n  "))
	}
	if c.signKey != "" {
		if options.Signer, err = bundle.LoadSigner(ctx, c.signKey, ui.Ask); err != nil {
			return err
		}
	}

	if len(c.architectures) > 0 {
		file.Spec.Architectures = c.architectures
	}
	c.sources.Dir, c.sources.Blobs, c.sources.KKVersion = file.Dir, blobs, currentVersion()
	manifest, err := gather.Collect(ctx, file.Spec, c.sources)
	if err != nil {
		return err
	}
	var size int64
	err = withProgress("writing "+c.output, func(progress func(done, total int64)) error {
		options.Progress = progress
		size, err = writeWhole(c.output, func(w io.Writer) error { return bundle.Write(ctx, w, manifest, blobs, options) })
		return err
	})
	if errors.Is(err, blob.ErrMissing) {
		_ = manifest.Verify(ctx, blobs, nil) // removes any others that are damaged, so that one more run is enough
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", c.output, err)
	}
	fmt.Printf("%s: Kubernetes %s for %s, %d files and %d images, %s\n", ui.SafeLine(c.output), manifest.Kubernetes,
		strings.Join(manifest.Architectures, " and "), len(manifest.Files), len(manifest.Images), download.Size(size))
	return nil
}

// checkOutput refuses a place that cannot be written, and a file that must not be replaced.
func (c *bundleCreation) checkOutput() error {
	if err := unix.Access(filepath.Dir(c.output), unix.W_OK); err != nil {
		return fmt.Errorf("cannot write %s: %w", c.output, err)
	}
	output, err := os.Stat(c.output)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if !output.Mode().IsRegular() {
		return fmt.Errorf("-o %s is not a plain file", c.output)
	}
	for _, path := range slices.Concat(c.files, c.sources.ImageArchives, c.sources.KKBinaries, []string{c.since, c.signKey}) {
		if input, err := os.Stat(path); err == nil && os.SameFile(input, output) {
			return fmt.Errorf("-o %s would replace a file that the bundle is made from; choose another name", c.output)
		}
	}
	return nil
}

// writeWhole makes a file appear complete or not at all, and returns its size.
// The temporary name is fixed, so that the next run takes over what a killed one left.
func writeWhole(path string, write func(io.Writer) error) (size int64, err error) {
	file, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	busy := errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	if busy || !blob.StillNamed(file) {
		return 0, errors.New("another kk is writing it")
	}
	defer func() {
		if err != nil {
			_ = os.Remove(file.Name())
		}
	}()
	if err := file.Truncate(0); err != nil {
		return 0, err
	}
	if err := write(file); err != nil {
		return 0, err
	}
	size, err = file.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, file.Sync()); err != nil {
		return 0, err
	}
	return size, os.Rename(file.Name(), path)
}
