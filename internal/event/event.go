// Package event defines what a run reports. The JSON form is what `kk run -o json` prints and logs store.
package event

import (
	"encoding/json"
	"time"
)

// Type says what happened.
type Type string

// The types of event.
const (
	// PlayStart has Play and Hosts. A play with serial starts once for each batch.
	PlayStart Type = "play"
	// TaskStart has Task, Source, Handler and the Hosts that it is for.
	TaskStart Type = "task"
	// Output has Host, Stream and Text: what a running command has printed since the last one.
	Output Type = "output"
	// Transfer has Host, Done and Total, in bytes.
	Transfer Type = "transfer"
	// Retry has Host, Attempt and Attempts: `until` was not met.
	Retry Type = "retry"
	// ItemResult is HostResult for one Item of a loop.
	ItemResult Type = "item"
	// HostResult has Host, Task, Source, Status, Seconds, and what the module reported.
	HostResult Type = "result"
	// Included has Source and Hosts, and in Text the file or role.
	Included Type = "include"
	// Warning has Text, and may have Host.
	Warning Type = "warning"
	// Notice has Text, and may have Host: "no hosts matched", "resuming".
	Notice Type = "notice"
	// Error has Text: a mistake that ends the run.
	Error Type = "error"
	// Step is a step of a cluster, and has Task and the Host or add-on. At its start it has no Status,
	// and in Text what it will do. At its end it has Status, Seconds, and in Text why it failed.
	Step Type = "step"
	// Recap has Stats.
	Recap Type = "recap"
)

// Status is how a task ended on a host.
type Status string

// The statuses.
const (
	OK          Status = "ok"
	Changed     Status = "changed"
	Skipped     Status = "skipped"
	Failed      Status = "failed"
	Unreachable Status = "unreachable"
	// Unknown means that the task may or may not have run.
	Unknown Status = "unknown"
)

// Event is one thing that happened. Secrets are already masked; terminal escapes are not.
type Event struct {
	Time time.Time `json:"time"`
	Type Type      `json:"type"`

	Play    string `json:"play,omitempty"`
	Task    string `json:"task,omitempty"`
	Source  string `json:"source,omitempty"`
	Handler bool   `json:"handler,omitempty"`
	// Host is empty and Hosts is set in a HostResult that reports a skip on several hosts at once.
	Host     string   `json:"host,omitempty"`
	Hosts    []string `json:"hosts,omitempty"`
	Delegate string   `json:"delegate,omitempty"`

	Status Status `json:"status,omitempty"`
	// Ignored marks a failure under ignore_errors, and Rescued one that a rescue section takes.
	Ignored bool    `json:"ignored,omitempty"`
	Rescued bool    `json:"rescued,omitempty"`
	Item    string  `json:"item,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	// Text is the message of a failure, or the content that the type names.
	Text string `json:"text,omitempty"`
	// Command, ExitCode, Stdout and Stderr describe a command that failed.
	Command  string `json:"command,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Stdout   string `json:"stdout,omitempty"`
	Stderr   string `json:"stderr,omitempty"`
	// Result is a JSON object to show: debug's values, or with -v all that a module returned.
	Result json.RawMessage `json:"result,omitempty"`
	// Diff is a unified diff.
	Diff string `json:"diff,omitempty"`

	Stream   string `json:"stream,omitempty"`
	Done     int64  `json:"done,omitempty"`
	Total    int64  `json:"total,omitempty"`
	Attempt  int    `json:"attempt,omitempty"`
	Attempts int    `json:"attempts,omitempty"`

	Stats []Stats `json:"stats,omitempty"`
}

// Stats is one host's line of the recap.
type Stats struct {
	Host        string `json:"host"`
	OK          int    `json:"ok"`
	Changed     int    `json:"changed"`
	Unreachable int    `json:"unreachable"`
	Failed      int    `json:"failed"`
	Skipped     int    `json:"skipped"`
	Rescued     int    `json:"rescued"`
	Ignored     int    `json:"ignored"`
}
