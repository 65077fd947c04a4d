package files

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Times are the file module's arguments for a file's times.
type Times struct {
	ModificationTime       string `arg:"modification_time" doc:"now, preserve, or a time in the host's zone. The default is now for touch, and else preserve."`
	ModificationTimeFormat string `arg:"modification_time_format" default:"%Y%m%d%H%M.%S" doc:"The strptime format of modification_time."`
	AccessTime             string `arg:"access_time" doc:"Like modification_time, for the time of access."`
	AccessTimeFormat       string `arg:"access_time_format" default:"%Y%m%d%H%M.%S" doc:"The strptime format of access_time."`
}

const touchLayout = "200601021504.05"

func (a Times) hasTimes() bool { return a.ModificationTime+a.AccessTime != "" }

// timesScript defines kk_times PATH.
func (a Times) timesScript(touch bool) (string, error) {
	fallback := "preserve"
	if touch {
		fallback = "now"
	}
	script := "kk_times() {\n"
	for _, each := range []struct{ given, format, flag, gnu string }{
		{a.ModificationTime, a.ModificationTimeFormat, "m", "y"}, {a.AccessTime, a.AccessTimeFormat, "a", "x"},
	} {
		switch given := cmp.Or(each.given, fallback); given {
		case "preserve":
		case "now":
			script += fmt.Sprintf("kk_say differs; $kk_check || touch -c -%s \"$1\" || exit\n", each.flag)
		default:
			at, err := parseTime(given, each.format)
			if err != nil {
				return "", err
			}
			script += fmt.Sprintf(`case $(stat -L -c %%%s "$1" 2>/dev/null || $kk_stat -L -f %%S%s -t '%%F %%T.000000000' "$1") in '%s.000000000'*) ;;
*) kk_say differs; $kk_check || touch -c -%[2]s -t %[4]s "$1" || exit;; esac
`, each.gnu, each.flag, at.Format(time.DateTime), at.Format(touchLayout))
		}
	}
	return script + ":\n}\n", nil
}

var strptimeLayouts = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "1", 'd': "2", 'H': "15", 'I': "3", 'M': "4", 'S': "5", 'p': "PM",
	'b': "Jan", 'B': "January", 'a': "Mon", 'A': "Monday", 'j': "002", '%': "%",
}

// parseTime reads a wall-clock time by a strptime format.
func parseTime(text, format string) (time.Time, error) {
	var layout strings.Builder
	for i := 0; i < len(format); i++ {
		if format[i] != '%' || i+1 == len(format) {
			layout.WriteByte(format[i])
			continue
		}
		i++
		part, known := strptimeLayouts[format[i]]
		if !known {
			return time.Time{}, fmt.Errorf("%%%c in the time format %q is not supported", format[i], format)
		}
		// Side by side, Go would read the short forms of two fields as one other field.
		if len(part) == 1 && part != "%" && (i > 1 && i-3 >= 0 && format[i-3] == '%' || i+1 < len(format) && format[i+1] == '%') {
			part = "0" + part
		}
		layout.WriteString(part)
	}
	at, err := time.Parse(layout.String(), text)
	if err != nil {
		return at, fmt.Errorf("the time %q does not have the format %q", text, format)
	}
	return at, nil
}
