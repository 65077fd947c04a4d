package gather

import (
	"context"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"runtime"
	"slices"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
	"kk.dev/kk/internal/release"
)

const maxChecksumFile = 1 << 20

func (c *collector) programs() []need {
	var needs []need
	for _, arch := range c.architectures {
		for _, p := range release.Programs(c.spec, arch) {
			needs = append(needs, need{
				what: fmt.Sprintf("%s %s for %s", p.Name, p.Version, arch), kind: bundle.Program, name: p.Name, key: p.URL,
				matches: func(f bundle.File) bool { return f.Name == p.Name && f.Version == p.Version && f.Arch == arch },
				fetch: func(ctx context.Context, bar *download.Bar) ([]bundle.File, error) {
					return c.fetchProgram(ctx, p, bar)
				},
			})
		}
	}
	return needs
}

func (c *collector) fetchProgram(ctx context.Context, p release.Program, bar *download.Bar) ([]bundle.File, error) {
	file, fileErr := url.Parse(p.URL)
	checksum, checksumErr := url.Parse(p.Checksum)
	if err := errors.Join(fileErr, checksumErr); err != nil {
		return nil, err
	}
	digest, err := fromMirrors(c, func(m fileMirror) (blob.Digest, error) {
		request := m.request(checksum)
		text, _, err := c.client.Read(ctx, request, maxChecksumFile)
		if err != nil {
			return "", err
		}
		want, err := download.Checksum(text, path.Base(file.Path))
		if err != nil {
			return "", fmt.Errorf("%s: %w", download.Public(request.URL), err)
		}
		return c.client.Store(ctx, m.request(file), want, bar)
	})
	if err != nil {
		return nil, err
	}
	return c.stored(bundle.File{Version: p.Version, Arch: p.Arch, Source: p.URL, Digest: digest})
}

// kk finds a Linux kk for each architecture.
func (c *collector) kk(ctx context.Context) ([]bundle.File, error) {
	if !c.WithKK {
		return nil, nil
	}
	var problems []error
	paths := map[string]string{}
	for _, path := range c.KKBinaries {
		arch, err := linuxArch(path)
		switch {
		case err != nil:
			problems = append(problems, fmt.Errorf("--kk-binary %s: %w", path, err))
		case !slices.Contains(c.architectures, arch):
			problems = append(problems, fmt.Errorf("--kk-binary %s is for %s, and the bundle is not; see --arch", path, arch))
		case paths[arch] != "":
			problems = append(problems, fmt.Errorf("--kk-binary %s and %s are both for %s", paths[arch], path, arch))
		default:
			paths[arch] = path
		}
	}
	var files []bundle.File
	for _, arch := range c.architectures {
		file, err := c.kkFor(ctx, arch, paths[arch])
		files, problems = append(files, file...), append(problems, err)
	}
	return files, errors.Join(problems...)
}

func (c *collector) kkFor(ctx context.Context, arch, path string) (files []bundle.File, err error) {
	// The source is no path, so that the same binary gives the same bundle wherever it lies.
	f := bundle.File{Kind: bundle.Program, Name: bundle.KK, Arch: arch, Source: bundle.KK}
	switch {
	case path != "":
		if info, err := buildinfo.ReadFile(path); err == nil {
			f.Version = info.Main.Version
		}
	case runtime.GOOS == "linux" && runtime.GOARCH == arch:
		f.Version = c.KKVersion
		if path, err = os.Executable(); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("the bundle needs a kk for linux/%s, and this one is for %s/%s; name one with --kk-binary", arch, runtime.GOOS, runtime.GOARCH)
	}
	if f.Digest, err = c.client.CopyFile(ctx, path, "", nil); err != nil {
		return nil, fmt.Errorf("kk for %s: %w", arch, err)
	}
	return c.stored(f)
}

func linuxArch(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer file.Close()
	program, err := elf.NewFile(file)
	if err != nil || program.OSABI != elf.ELFOSABI_NONE && program.OSABI != elf.ELFOSABI_LINUX {
		return "", errors.New("it is not a Linux program; build one with GOOS=linux")
	}
	switch program.Machine {
	case elf.EM_X86_64:
		return "amd64", nil
	case elf.EM_AARCH64:
		return "arm64", nil
	}
	return "", fmt.Errorf("it is for %s, and hosts are amd64 or arm64", program.Machine)
}
