package tool

import (
	"fmt"

	"kk.dev/kk/internal/host"
)

// AwaitLock returns a command that repeats another, once a second for up to the
// given seconds, for as long as it fails with an error that matches busy (as for grep -E).
// Errors go through a file, since a daemon that the command starts would hold a pipe open.
func AwaitLock(command, busy string, seconds int) string {
	return fmt.Sprintf(`(said=$(mktemp) || exit; waited=0
while (%s) 2>"$said"; code=$?; [ $code != 0 ] && [ $waited -lt %d ] && grep -Eq %s "$said"; do
  [ $waited != 0 ] || echo "Waiting for another process to release the lock..."
  waited=$((waited + 1)); sleep 1
done
cat "$said" >&2; rm -f "$said"; exit $code)`, command, seconds, host.Quote(busy))
}
