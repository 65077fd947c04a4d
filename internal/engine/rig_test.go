package engine

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/inventory"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile"
)

type memoryStore struct {
	mu     sync.Mutex
	pieces [][]byte
	broken error
}

func (s *memoryStore) Load(context.Context) ([][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.pieces), nil
}

func (s *memoryStore) Append(_ context.Context, index int, piece []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return s.broken
	}
	if index != len(s.pieces) {
		return host.ErrSuperseded
	}
	s.pieces = append(s.pieces, piece)
	return nil
}

func (s *memoryStore) breakWith(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = err
}

// rig is one run of pipeline.yaml on the local hosts a, b and c. Tasks append to {{ log }}.
type rig struct {
	t          *testing.T
	dir, state string
	store      *memoryStore
	epoch      int64
	answers    int

	mu     sync.Mutex
	events []event.Event
}

func newRig(t *testing.T, files string) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir(), state: t.TempDir(), store: &memoryStore{}}
	archive := txtar.Parse([]byte(files))
	r.write("pipeline.yaml", string(archive.Comment))
	r.write("hosts", "a\nb\nc\n[all:vars]\nansible_connection=local\n")
	for _, file := range archive.Files {
		r.write(file.Name, string(file.Data))
	}
	return r
}

func (r *rig) write(name, content string) {
	path := filepath.Join(r.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) config() Config {
	hosts, err := inventory.Load(r.t.Context(), yamlfile.Reader{Files: source.Disk}, []string{filepath.Join(r.dir, "hosts")}, inventory.Options{})
	if err != nil {
		r.t.Fatal(err)
	}
	r.epoch++
	return Config{
		Playbooks: []string{filepath.Join(r.dir, "pipeline.yaml")}, Inventory: hosts, Journal: r.store,
		Files:     func(func(time.Time) bool) source.FS { return source.Disk },
		ExtraVars: value.NewMap("log", value.Template{Text: "log-{{ inventory_hostname }}"}),
		Hosts:     host.Options{RunID: "run", Epoch: r.epoch, LocalState: r.state}, Retry: Retry{Count: r.answers},
		Emit: func(e event.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		},
	}
}

// turn runs an executor to its end, which must have this exit code.
func (r *rig) turn(config Config, exitCode int) Outcome {
	r.t.Helper()
	outcome, err := Run(r.t.Context(), config)
	if err != nil || outcome.ExitCode != exitCode {
		r.t.Fatalf("exit code %d, want %d; error %v\n%s", outcome.ExitCode, exitCode, err, r.output())
	}
	return outcome
}

func (r *rig) retry(answer Retry, exitCode int) Outcome {
	r.t.Helper()
	r.answers++
	config := r.config()
	answer.Count = r.answers
	config.Retry = answer
	return r.turn(config, exitCode)
}

func (r *rig) output() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var text strings.Builder
	for _, e := range r.events {
		line, _ := json.Marshal(e)
		text.Write(append(line, '\n'))
	}
	return text.String()
}

func (r *rig) log(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.dir, "log-"+name))
	return strings.Join(strings.Fields(string(content)), " ")
}

func (r *rig) wantLog(name, want string) {
	r.t.Helper()
	if got := r.log(name); got != want {
		r.t.Errorf("host %s did %q, want %q\n%s", name, got, want, r.output())
	}
}

func (r *rig) await(name, want string) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); r.log(name) != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("host %s did %q, want %q\n%s", name, r.log(name), want, r.output())
		}
	}
}

type ending struct {
	Outcome
	err error
}

func (r *rig) start(ctx context.Context, config Config) <-chan ending {
	done := make(chan ending, 1)
	go func() {
		outcome, err := Run(ctx, config)
		done <- ending{outcome, err}
	}()
	return done
}
