package apt

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCompareVersions(t *testing.T) {
	ascending := strings.Fields("0.9 1.0~~ 1.0~rc1 1.0 1.0-1 1.0-1+b1 1.0-2 1.0-10 1.0a 1.0+dfsg 1.0.1 1.2 1.10 99999999999999999999 1:0.1 10:0")
	for i, a := range ascending {
		for j, b := range ascending {
			require.Equal(t, cmp.Compare(i, j), compareVersions(a, b), "%s and %s", a, b)
		}
	}
	require.Zero(t, compareVersions("0:1.01-0", "1.1"))
}

func TestParseSpecs(t *testing.T) {
	specs, err := parseSpecs([]string{" g++ ", "a:i386=1:2.*", "b>=1"})
	require.NoError(t, err)
	require.Equal(t, []spec{{"g++", "", ""}, {"a:i386", "=", "1:2.*"}, {"b", ">=", "1"}}, specs)
	for _, bad := range []string{"", "-y", "a b", "a==1", "a=", "=1", "./a.deb", "~i", "a;b", "a\nb"} {
		_, err := parseSpecs([]string{bad})
		require.Error(t, err, bad)
	}
}

const (
	packageList = "app\tamd64\t1.0\tinstall ok installed\tmta (= 1), www\nlib\ti386\t1.0\thold ok installed\t\n" +
		"gone\tall\t1.0\tdeinstall ok config-files\t\nhalf\tall\t1.0\tinstall ok half-configured\t\n"
	policy = `app:
  Installed: 1.0
  Candidate: 2.0
  Version table:
     2.0 500
        500 file:/srv ./ Packages
     1.1 500
       1001 file:/srv ./ Packages
 *** 1.0 100
        100 /var/lib/dpkg/status
mta:
  Installed: (none)
  Candidate: (none)
  Version table:
editor:
  Installed: (none)
  Candidate: (none)
  Version table:
`
)

func TestChoose(t *testing.T) {
	state, offers := parseState(packageList, "amd64", ""), parsePolicy(policy)
	require.Equal(t, []string{"2.0", "1.1", "1.0"}, offers["app"].versions)
	for name, want := range map[string]string{
		"app": "app=2.0", "app=1.*": "app=1.1", "app=1.0": "", "app>=1.5": "app=2.0", "mta": "", "editor": "editor",
		"app>=3": "no available installation candidate", "ap.": "No package matching",
	} {
		specs, _ := parseSpecs([]string{name})
		operands, err := state.choose(specs, offers)
		if strings.Contains(want, " ") {
			require.ErrorContains(t, err, want)
			continue
		}
		require.NoError(t, err, name)
		require.Equal(t, want, strings.Join(operands, " "), name)
	}
}

func TestState(t *testing.T) {
	state := parseState(packageList, "amd64", "Package: lib\nArchitecture: i386\nAuto-Installed: 1\n\nPackage: app\nArchitecture: amd64\nAuto-Installed: 0\n")
	require.True(t, state.installed("lib:i386").automatic)
	require.False(t, state.installed("app").automatic)
	require.Nil(t, state.installed("lib"))
	require.Nil(t, state.installed("half"))
	specs, _ := parseSpecs([]string{"app:amd64=2.*", "gone", "ha*"})
	require.Equal(t, []string{"half"}, state.removals(specs, false))
	require.Equal(t, []string{"gone", "half"}, state.removals(specs, true))
}

func TestSummarise(t *testing.T) {
	const nothing = "Reading package lists...\n0 upgraded, 0 newly installed, 0 to remove and 12 not upgraded.\n"
	for output, want := range map[string]bool{
		nothing: false,
		nothing + "1 not fully installed or removed.\n":                                true,
		"0 upgraded, 0 newly installed, 1 downgraded, 0 to remove and 0 not upgraded.": true,
		"0 upgraded, 0 newly installed, 10 to remove and 0 not upgraded.":              true,
		"Del app 1.0 [1 kB]\n": true,
	} {
		_, changed := summarise(output)
		require.Equal(t, want, changed, output)
	}
}

func TestEditSources(t *testing.T) {
	const repo = "deb [arch=amd64] https://ann:secret@apt.example.com/a-b/ stable main"
	require.Equal(t, "apt_example_com_a_b", sourceFileName(repo))
	file := func(text string) []sourcesFile { return []sourcesFile{{path: "old", before: text}} }
	spaced := strings.ReplaceAll(repo, " ", "  ") + " # mine\n"
	require.Empty(t, editSources(file(spaced), repo, "new", true))
	require.Equal(t, "# top\n"+repo+"\n", editSources(file("# top\n# "+repo), repo, "new", true)[0].after)
	require.Equal(t, []sourcesFile{{path: "new", after: repo + "\n"}}, editSources(file("# top\n"), repo, "new", true))
	require.Equal(t, "# top\n", editSources(file("# top\n"+spaced), repo, "new", false)[0].after)
	require.Empty(t, editSources(file("# "+repo), repo, "new", false))
}

func TestStanza(t *testing.T) {
	s := stanzaArgs{Name: "a", Types: []string{"deb"}, URIs: []string{"x", "y"}, Enabled: new(false), SignedBy: "BEGIN\n\nkey\n"}
	text, err := s.text()
	require.NoError(t, err)
	require.Equal(t, "Enabled: no\nX-Repolib-Name: a\nSigned-By:\n    BEGIN\n    .\n    key\nTypes: deb\nURIs: x y\n", text)
	s.Suites = []string{"stable\nTrusted: yes"}
	_, err = s.text()
	require.ErrorContains(t, err, "suites")
}

func TestKeyserverURL(t *testing.T) {
	for server, want := range map[string]string{
		"keys.example": "http://keys.example:11371/", "hkp://keys.example:80": "http://keys.example:80/", "hkps://keys.example/": "https://keys.example/",
	} {
		require.Equal(t, want+"pks/lookup?op=get&options=mr&search=0xAB", keyserverURL(server, "AB"))
	}
}
