package host

import "strings"

// Quote returns s as one sh word that stays data.
func Quote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
