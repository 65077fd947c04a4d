// Package resume proves that killing kk loses nothing and repeats nothing.
package resume

import (
	"bytes"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
)

var (
	//go:embed pipeline.yaml
	pipeline []byte
	//go:embed round.yaml
	roundTasks []byte
)

// Proof kills kk at random points of a pipeline that appends to a file on each host.
type Proof struct {
	Seed  uint64
	Kills int
	Hosts []string
	// Inventory is the INI text that names Hosts.
	Inventory string
	// Command prepares `kk args...`, with $KK_HOME in Home.
	Command func(args ...string) *exec.Cmd
	Home    string
	// Out is a folder on the hosts, which the pipeline makes. Read returns a file from a host, or "".
	Out  string
	Read func(host, path string) string
}

// wanted is the file that each host must end with, but for the last two lines, which are random.
func wanted() string {
	var lines []string
	for round := 1; round <= 3; round++ {
		for _, line := range strings.Fields("item-a item-b item-b item-c guarded try try try before-failure rescued:7 always copied edited") {
			lines = append(lines, fmt.Sprintf("%d %s\n", round, line))
		}
	}
	return strings.Join(lines, "") + "sum 6\n"
}

// Run repeats the pipeline until kk has been killed often enough.
func (p Proof) Run(t *testing.T) {
	random := rand.New(rand.NewPCG(p.Seed, 0))
	// A run that is left alone shows how long kk takes here, so that the kills spread over all of it.
	begin := time.Now()
	var startUp time.Duration
	p.round(t, 0, func(printing <-chan struct{}, _ int) { <-printing; startUp = time.Since(begin) }, false)
	running := time.Since(begin) - startUp

	kills := 0
	for n := 1; kills < p.Kills; n++ {
		kills += p.round(t, n, func(printing <-chan struct{}, kills int) {
			if random.IntN(3) == 0 {
				time.Sleep(time.Duration(random.Float64() * float64(startUp)))
				return
			}
			<-printing
			// The window widens, so that a machine which has become slower still gets to the end.
			time.Sleep(time.Duration(random.Float64() * float64(running) / 10 * (1 + float64(kills)/5)))
		}, true)
	}
	t.Logf("seed %d: kk was killed %d times", p.Seed, kills)
}

// round takes one run to its end, and returns how often kk was killed on the way.
func (p Proof) round(t *testing.T, n int, wait func(printing <-chan struct{}, kills int), kill bool) (kills int) {
	name, project := fmt.Sprint("round-", n), t.TempDir()
	out := p.Out + "/" + name
	for file, content := range map[string][]byte{"pipeline.yaml": pipeline, "hosts": []byte(p.Inventory), "round.yaml": roundTasks} {
		if err := os.WriteFile(filepath.Join(project, file), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	start := []string{"run", "--name", name, "-i", project + "/hosts", "-e", "out=" + out, project + "/pipeline.yaml"}
	var transcript strings.Builder
	for args, stored := start, false; ; {
		output, state := p.attempt(t, args, func(printing <-chan struct{}) { wait(printing, kills) }, kill)
		fmt.Fprintf(&transcript, "$ kk %s\n%s[%s]\n", args[0], output, state)
		p.checkStore(t)
		if state.Success() {
			break
		}
		if state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
			t.Fatalf("kk did not carry on:\n%s", &transcript)
		}
		kills++
		// Killed before it had stored the run, kk has done nothing, and the user starts it again.
		if !stored && p.Command("get", "pipeline", name).Run() == nil {
			args, stored = []string{"resume", name}, true
			if err := os.RemoveAll(project); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, host := range p.Hosts {
		log := p.Read(host, out+"/"+host+"/log")
		ordered, drawn, _ := strings.Cut(log, "drawn ")
		first, second, _ := strings.Cut(drawn, "drawn ")
		if diff := cmp.Diff(wanted(), ordered); diff != "" || first == "" || first != second {
			t.Fatalf("%s of seed %d, host %s: drew %q and %q; -want +got:\n%s\n%s", name, p.Seed, host, first, second, diff, &transcript)
		}
	}
	return kills
}

func (p Proof) attempt(t *testing.T, args []string, wait func(<-chan struct{}), kill bool) (string, *os.ProcessState) {
	output := &watchedOutput{printing: make(chan struct{})}
	cmd := p.Command(args...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState tells how it ended.
		output.once.Do(func() { close(output.printing) })
		close(ended)
	}()
	if wait(output.printing); kill {
		_ = cmd.Process.Kill() // It may have finished.
	}
	<-ended
	return output.text.String(), cmd.ProcessState
}

type watchedOutput struct {
	text     bytes.Buffer
	once     sync.Once
	printing chan struct{}
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	w.once.Do(func() { close(w.printing) })
	return w.text.Write(p)
}

func (p Proof) checkStore(t *testing.T) {
	path := filepath.Join(p.Home, "store.db")
	if _, err := os.Stat(path); os.IsNotExist(err) {
		t.Fatalf("the first run left no store at %s", path)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	_ = db.View(func(tx *bbolt.Tx) error {
		for err := range tx.Check() {
			t.Errorf("bbolt's check: %v", err)
		}
		return nil
	})
}
