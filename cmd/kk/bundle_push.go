package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/ui"
)

type pushFlags struct {
	trust                          trustFlags
	caFile, username, passwordFile string
	passwordStdin                  bool
}

func newBundlePush() *cobra.Command {
	var f pushFlags
	cmd := &cobra.Command{
		Use:   "push BUNDLE... REGISTRY[/PREFIX]",
		Short: "Fill a registry from a bundle",
		Long: "Fill a registry with a bundle's images, and with its files as an OCI artifact.\n" +
			"Then print the spec.registries that make hosts pull from there.\n" +
			"Without --username, Docker's credentials are used. For a registry with no TLS, write http://REGISTRY.",
		Example: "  kk bundle push site.tar registry.example:5000/kk\n" +
			"  kk bundle push site.tar registry.example --ca-file ca.pem --username ops --password-stdin <password",
		Args: usage(cobra.MatchAll(cobra.MinimumNArgs(2), f.check)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.push(cmd.Context(), args[:len(args)-1], args[len(args)-1])
		},
	}
	flags := cmd.Flags()
	f.trust.add(flags)
	flags.StringVar(&f.caFile, "ca-file", "", "also trust the CA certificates in this `FILE`")
	flags.StringVarP(&f.username, "username", "u", "", "log in as this `USER`")
	flags.BoolVar(&f.passwordStdin, "password-stdin", false, "read the password from standard input")
	flags.StringVar(&f.passwordFile, "password-file", "", "read the password from this `FILE`")
	return cmd
}

func (f *pushFlags) check(_ *cobra.Command, args []string) error {
	last := args[len(args)-1]
	switch info, err := os.Stat(last); {
	case err == nil && info.Mode().IsRegular():
		return fmt.Errorf("%s is a file, and the last argument must be the registry", last)
	case f.passwordStdin && f.passwordFile != "":
		return errors.New("give --password-stdin or --password-file, not both")
	case f.username == "" && (f.passwordStdin || f.passwordFile != ""):
		return errors.New("a password needs --username")
	}
	return nil
}

func (f *pushFlags) push(ctx context.Context, paths []string, address string) error {
	store, err := blobStore()
	if err != nil {
		return err
	}
	bundles, err := f.trust.open(paths)
	if err != nil {
		return err
	}
	defer bundle.CloseAll(bundles)
	options, err := f.registryOptions(ctx)
	if err != nil {
		return err
	}
	registry, err := bundle.NewRegistry(ctx, address, options)
	if err != nil {
		return err
	}
	var problems []error
	for _, b := range slices.SortedStableFunc(slices.Values(bundles), bundle.BaseFirst) {
		say("%s: %s", b.Path, f.trust.verdict(b))
		var pushed []bundle.Pushed
		err := withProgress("pushing "+b.Path, func(progress func(done, total int64)) (err error) {
			pushed, err = b.Push(ctx, registry, store, progress)
			return err
		})
		if problems = append(problems, err); len(pushed) == 0 {
			return errors.Join(problems...)
		}
		for _, p := range pushed {
			say("pushed %s to %s", p.Name, p.To)
		}
	}
	return errors.Join(append(problems, registry.PrintMirrors(os.Stdout, bundles))...)
}

func (f *pushFlags) registryOptions(ctx context.Context) (o bundle.RegistryOptions, err error) {
	if f.caFile != "" {
		if o.CA, err = os.ReadFile(f.caFile); err != nil {
			return o, fmt.Errorf("--ca-file: %w", err)
		}
	}
	if o.Username = f.username; o.Username == "" {
		return o, nil
	}
	var text []byte
	switch {
	case f.passwordStdin:
		text, err = textfile.ReadAll(os.Stdin)
	case f.passwordFile != "":
		text, err = os.ReadFile(f.passwordFile)
	default:
		o.Password, _, err = ui.Ask(ctx, "Password of "+f.username+": ", false)
	}
	if err != nil {
		return o, fmt.Errorf("cannot read the password: %w", err)
	}
	if o.Password = cmp.Or(o.Password, strings.TrimRight(string(text), "\r\n")); o.Password == "" {
		return o, errors.New("--username needs a password that is not empty; give it with --password-stdin or --password-file")
	}
	return o, nil
}
