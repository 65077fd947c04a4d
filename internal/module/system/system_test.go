package system

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/module/tool"
)

func TestSettingPath(t *testing.T) {
	for name, want := range map[string]string{
		"net.ipv4.conf.eth0/100.forwarding": "/proc/sys/net/ipv4/conf/eth0.100/forwarding",
		"net/ipv4/conf/eth0.100/forwarding": "/proc/sys/net/ipv4/conf/eth0.100/forwarding",
	} {
		require.Equal(t, want, setting{name: name}.path())
	}
	for _, name := range []string{"net.//.//.etc", "net/../../etc", "a=b", "#a"} {
		require.False(t, setting{name: name}.valid(), name)
	}
}

func TestWithSetting(t *testing.T) {
	for before, after := range map[string]string{
		"# a.b = 0\n":             "# a.b = 0\na.b=1 2\n",
		"a.b = 1\t2\n":            "a.b = 1\t2\n",
		"a/b=0\nc = 3\na.b=4\n":   "a.b=1 2\nc = 3\n",
		"a.b=1 2\n-a.b=4\na.bc=1": "a.b=1 2\na.bc=1\n",
	} {
		require.Equal(t, after, tool.Text(withSetting(tool.Lines(before), setting{name: "a.b", value: "1 2"}, true)))
	}
	require.Equal(t, []string{"c=1"}, withSetting([]string{"a.b=1", "c=1", "a.b=2"}, setting{name: "a.b"}, false))
}

func TestFstabEntrySurvivesItsEscapes(t *testing.T) {
	want := fstabEntry{`#srv\a b`, "/mnt/a\tb", "cifs", "user=a b", "0", "2"}
	got, ok := parseFstabLine(want.String())
	require.True(t, ok)
	require.Equal(t, want, got)
}

func TestWithEntry(t *testing.T) {
	old := []string{"# /dev/a /data ext4", "/dev/a\t/data/  ext4 # big", "/one none swap sw 0 0"}
	data := fstabEntry{"/dev/a", "/data", "ext4", "defaults", "0", "0"}
	lines, was := withEntry(old, data, true)
	require.Equal(t, old, lines)
	require.Equal(t, &data, was)

	data.pass = "2"
	lines, _ = withEntry(old, data, true)
	require.Equal(t, []string{old[0], "/dev/a /data ext4 defaults 0 2", old[2]}, lines)

	lines, _ = withEntry(old, fstabEntry{"/two", "none", "swap", "sw", "0", "0"}, true)
	require.Equal(t, append(old, "/two none swap sw 0 0"), lines)

	lines, _ = withEntry(old, fstabEntry{point: "none"}, false)
	require.Equal(t, old[:2], lines)
}

func TestFindMountTakesTheUppermost(t *testing.T) {
	table := []string{`1 0 0:1 / /a\040b rw shared:1 - tmpfs under rw`, `2 1 0:2 / /a\040b rw - tmpfs over rw`}
	require.Equal(t, "over", findMount(table, "/a b").source)
	require.Nil(t, findMount(table, "/a"))
}

func TestKeepOnly(t *testing.T) {
	lines, kept := keepOnly([]string{"options nf-a x=1", "options nf_a  x=2", "options nf_ab x=1", "blacklist nf_a"}, "nf_a", "options nf_a x=2")
	require.True(t, kept)
	require.Equal(t, []string{"#options nf-a x=1", "options nf_a  x=2", "options nf_ab x=1", "blacklist nf_a"}, lines)
}
