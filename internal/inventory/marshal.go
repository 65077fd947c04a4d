package inventory

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"io"

	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/valuecodec"
	"kk.dev/kk/internal/vault"
)

const (
	storedVersion = 1
	// maxStoredSize bounds what a stored inventory may unpack to.
	maxStoredSize = 1 << 30
)

var errDamaged = errors.New("the stored inventory or variables are damaged")

// stored is an inventory as Marshal writes it. Hosts and groups are referred to by their place in the lists.
type stored struct {
	Version             int
	Hosts               []storedHost
	Groups              []storedGroup
	SourceDirs, Secrets []string
}

type storedHost struct {
	Name, Source string
	Implicit     bool
	Vars         []byte
}

type storedGroup struct {
	Name            string
	Priority        int
	Vars            []byte
	Hosts, Children []int
}

// Marshal writes all that was parsed: order, types, templates and their places. A !vault value stays
// encrypted, but what came from a wholly vaulted file does not, so keep the result as a secret.
func (inv *Inventory) Marshal() ([]byte, error) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	s := stored{Version: storedVersion, SourceDirs: inv.sourceDirs, Secrets: inv.secrets}
	hosts := inv.hostOrder[:len(inv.hostOrder):len(inv.hostOrder)]
	for _, name := range localNames {
		if h := inv.hosts[name]; h != nil && h.implicit {
			hosts = append(hosts, h)
		}
	}
	hostIndex, groupIndex := map[*host]int{}, map[*group]int{}
	for i, h := range hosts {
		hostIndex[h] = i
		s.Hosts = append(s.Hosts, storedHost{h.name, h.source, h.implicit, valuecodec.Encode(h.vars)})
	}
	for i, g := range inv.groupOrder {
		groupIndex[g] = i
	}
	for _, g := range inv.groupOrder {
		sg := storedGroup{Name: g.name, Priority: g.priority, Vars: valuecodec.Encode(g.vars)}
		for _, h := range g.hosts {
			sg.Hosts = append(sg.Hosts, hostIndex[h])
		}
		for _, child := range g.children {
			sg.Children = append(sg.Children, groupIndex[child])
		}
		s.Groups = append(s.Groups, sg)
	}
	return s.encode()
}

// Unmarshal reads what Marshal wrote. keys will open its !vault values, and is told of its secrets.
func Unmarshal(data []byte, keys *vault.Keyring) (*Inventory, error) {
	s, err := decode(data, keys)
	if err != nil {
		return nil, err
	}
	inv := New()
	inv.sourceDirs, inv.secrets = s.SourceDirs, s.Secrets
	hosts, groups := make([]*host, len(s.Hosts)), make([]*group, len(s.Groups))
	for i, sh := range s.Hosts {
		if sh.Implicit {
			inv.hosts[sh.Name] = &host{name: sh.Name, implicit: true}
		} else {
			inv.host(sh.Name, sh.Source)
		}
		hosts[i] = inv.hosts[sh.Name]
		if hosts[i].vars, err = decodeVars(sh.Vars, keys); err != nil {
			return nil, err
		}
	}
	for i, sg := range s.Groups {
		groups[i] = inv.group(sg.Name)
		groups[i].priority = sg.Priority
		if groups[i].vars, err = decodeVars(sg.Vars, keys); err != nil {
			return nil, err
		}
	}
	for i, sg := range s.Groups {
		for _, h := range sg.Hosts {
			if h < 0 || h >= len(hosts) {
				return nil, errDamaged
			}
			inv.join(groups[i], hosts[h])
		}
		for _, child := range sg.Children {
			if child < 0 || child >= len(groups) || inv.nest(groups[i], groups[child]) != nil {
				return nil, errDamaged
			}
		}
	}
	return inv, nil
}

// MarshalVars is Marshal for raw variables, such as ExtraVars gives. keys is the keyring that they were read with.
func MarshalVars(vars *value.Map, keys *vault.Keyring) ([]byte, error) {
	return stored{Version: storedVersion, Groups: []storedGroup{{Name: All, Vars: valuecodec.Encode(vars)}}, Secrets: keys.Secrets()}.encode()
}

// UnmarshalVars reads what MarshalVars wrote.
func UnmarshalVars(data []byte, keys *vault.Keyring) (*value.Map, error) {
	s, err := decode(data, keys)
	if err != nil {
		return nil, err
	}
	if len(s.Groups) != 1 {
		return nil, errDamaged
	}
	return decodeVars(s.Groups[0].Vars, keys)
}

func decodeVars(data []byte, keys *vault.Keyring) (*value.Map, error) {
	v, _ := valuecodec.Decode(data, keys)
	if vars, ok := v.(*value.Map); ok {
		return vars, nil
	}
	return nil, errDamaged
}

// encode uses gob, as JSON cannot carry every string, and gzip, as a Secret holds 1 MiB.
func (s stored) encode() ([]byte, error) {
	var out bytes.Buffer
	packer := gzip.NewWriter(&out)
	if err := errors.Join(gob.NewEncoder(packer).Encode(s), packer.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

func decode(data []byte, keys *vault.Keyring) (s stored, err error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		// Only reading to the end checks the checksum.
		data, err = io.ReadAll(io.LimitReader(unpacker, maxStoredSize))
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&s)
	}
	if err != nil {
		return s, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if s.Version != storedVersion {
		return s, fmt.Errorf("the inventory was stored in format %d, and this kk reads format %d", s.Version, storedVersion)
	}
	keys.Report(s.Secrets...)
	return s, nil
}
