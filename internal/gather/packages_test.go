package gather

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/bundle"
)

func debOf(t *testing.T, arch string) string {
	control := "Package: socat\nVersion: 1:1.7-2\nDescription: relay\n Architecture: prose\nArchitecture: " + arch + "\n"
	deb := "!<arch>\n"
	for _, member := range [][2]string{
		{"debian-binary", "2.0\n"}, {"control.tar.gz", gzipped(t, tarOf(t, map[string]string{"./control": control}))}, {"data.tar", "odd"},
	} {
		size := len(member[1])
		deb += fmt.Sprintf("%-48s%-10d`\n%s%s", member[0], size, member[1], strings.Repeat("\n", size%2))
	}
	return deb
}

func rpmOf(t *testing.T, arch string) string {
	data := "1.7\x002.el9\x00" + arch + "\x00"
	var out bytes.Buffer
	out.WriteString("\xed\xab\xee\xdb" + strings.Repeat("\x00", 92))
	require.NoError(t, binary.Write(&out, binary.BigEndian, []uint32{
		0x8eade801, 0, 1, 4 /* a signature of four bytes, padded to eight */, 1000, 4, 0, 1, 0, 0,
		0x8eade801, 0, 3, uint32(len(data)), 1001, 6, 0, 1, 1002, 6, 4, 1, 1022, 6, 10, 1,
	}))
	return out.String() + data
}

func TestAPackageSaysItsOwnArchitecture(t *testing.T) {
	w := newWorld(t)
	w.write("intel/socat.deb", debOf(t, "amd64"))
	w.write("arm/socat.deb", debOf(t, "arm64"))
	w.write("amd64.rpm", rpmOf(t, "aarch64"))
	w.publish("https://files.example/libstdc++.rpm", rpmOf(t, "noarch"))
	w.spec.Packages = []string{"intel/socat.deb", "arm/socat.deb", "amd64.rpm", "https://files.example/libstdc%2B%2B.rpm"}
	var got []string
	for _, f := range filesIn(w.collect(), bundle.Package) {
		got = append(got, f.Name+" "+f.Version+" "+f.Arch)
	}
	require.Equal(t, []string{"socat.deb 1:1.7-2 amd64", "socat.deb 1:1.7-2 arm64", "amd64.rpm 1.7-2.el9 arm64", "libstdc++.rpm 1.7-2.el9 "}, got)
}

func TestBadPackages(t *testing.T) {
	w := newWorld(t)
	deb, rpm := debOf(t, "all"), rpmOf(t, "x86_64")
	for name, text := range map[string]string{
		"old.deb": debOf(t, "i386"), "page.deb": "<html>", "short.deb": deb[:len(deb)-3], "a/same.deb": deb, "b/same.deb": debOf(t, "amd64"),
		"deb.rpm": deb, "short.rpm": rpm[:len(rpm)-3], "source.rpm": rpm[:7] + "\x01" + rpm[8:],
	} {
		w.write(name, text)
		w.spec.Packages = append(w.spec.Packages, name)
	}
	w.refuses(`old.deb: it is for "i386"`, "page.deb: it is not a Debian package", "short.deb: it is cut short", "have the same file name",
		"deb.rpm: it is not an RPM package", "short.rpm: it is cut short", "source.rpm: it is a source package")
}
