package source

import (
	"io/fs"
	"syscall"
	"time"
)

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}

func birthTime(_ string, info fs.FileInfo) (born time.Time, ok bool) {
	born = time.Unix(info.Sys().(*syscall.Stat_t).Birthtimespec.Unix())
	return born, born.Unix() > 0
}
