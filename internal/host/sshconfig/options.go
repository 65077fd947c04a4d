package sshconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/shlex"

	"kk.dev/kk/internal/suggest"
)

const argsPlace = "the ssh arguments"

// supported lists the options that kk obeys.
const supported = `AddressFamily BatchMode BindAddress CertificateFile Ciphers ConnectTimeout ConnectionAttempts
	ForwardAgent GlobalKnownHostsFile HashKnownHosts HostKeyAlgorithms HostKeyAlias HostName IdentitiesOnly
	IdentityAgent IdentityFile IgnoreUnknown KbdInteractiveAuthentication KexAlgorithms MACs PasswordAuthentication Port
	PreferredAuthentications ProxyCommand ProxyJump PubkeyAuthentication SendEnv ServerAliveCountMax
	ServerAliveInterval SetEnv StrictHostKeyChecking Tag User UserKnownHostsFile`

// moot lists the options that concern only how ssh itself works or looks.
const moot = `AddKeysToAgent ClearAllForwardings Compression ControlMaster ControlPath ControlPersist EscapeChar
	ExitOnForwardFailure FingerprintHash ForwardX11 ForwardX11Trusted GSSAPIAuthentication GSSAPIDelegateCredentials
	GSSAPIKexAlgorithms IPQoS LogLevel NumberOfPasswordPrompts Protocol RequestTTY TCPKeepAlive UpdateHostKeys UseKeychain
	VisualHostKey XAuthLocation`

// unsupported lists the options that kk warns about, unless they are turned off.
const unsupported = `BindInterface CASignatureAlgorithms CanonicalDomains CanonicalizeFallbackLocal CanonicalizeHostname
	CanonicalizeMaxDots CanonicalizePermittedCNAMEs ChannelTimeout CheckHostIP DynamicForward GSSAPIKeyExchange GatewayPorts
	HostbasedAuthentication KnownHostsCommand LocalCommand LocalForward NoHostAuthenticationForLocalhost PKCS11Provider
	PermitLocalCommand ProxyUseFdpass PubkeyAcceptedAlgorithms RekeyLimit RemoteCommand RemoteForward RequiredRSASize
	RevokedHostKeys SecurityKeyProvider SessionType Tunnel VerifyHostKeyDNS`

var formerNames = map[string]string{
	"challengeresponseauthentication": "kbdinteractiveauthentication",
	"pubkeyacceptedkeytypes":          "pubkeyacceptedalgorithms",
}

func listed(list, key string) bool {
	for name := range strings.FieldsSeq(list) {
		if strings.EqualFold(name, key) {
			return true
		}
	}
	return false
}

// add takes in an option. As in ssh, the first value for a key wins.
func (r *resolution) add(d directive) {
	if key, renamed := formerNames[d.key]; renamed {
		d.key = key
	}
	switch {
	case d.key == "proxycommand" && r.values["proxyjump"] != nil, d.key == "proxyjump" && r.values["proxycommand"] != nil:
	case listed(supported, d.key):
		r.values[d.key] = append(r.values[d.key], d)
	case listed(moot, d.key), Match(strings.Split(r.word("ignoreunknown"), ","), d.key):
	case d.key == "pubkeyacceptedalgorithms" && strings.HasPrefix(d.text, "+"): // kk signs with whatever the host takes
	case listed(unsupported, d.key):
		if !slices.Contains([]string{"no", "none", "false"}, strings.ToLower(d.words[0])) {
			r.warn("%s: kk does not support %s, and goes on without it", d.place, d.name)
		}
	case d.place == argsPlace:
		r.fail(fmt.Errorf("%s: unknown option %s%s", d.place, d.name, suggest.Hint(d.name, strings.Fields(supported))))
	default: // the file may be for a newer ssh
		r.warn("%s: kk does not know %s, and goes on without it", d.place, d.name)
	}
}

func (r *resolution) set(name, value, place string) {
	r.add(directive{name: name, key: strings.ToLower(name), text: value, words: []string{value}, place: place})
}

var (
	valueFlags = map[byte]string{
		'o': "", 'F': "", 'b': "BindAddress", 'c': "Ciphers", 'i': "IdentityFile", 'J': "ProxyJump", 'l': "User", 'm': "MACs",
		'p': "Port", 'S': "ControlPath", 'D': "DynamicForward", 'L': "LocalForward", 'R': "RemoteForward",
	}
	switchFlags = map[byte][2]string{
		'4': {"AddressFamily", "inet"}, '6': {"AddressFamily", "inet6"}, 'A': {"ForwardAgent", "yes"}, 'a': {"ForwardAgent", "no"},
	}
)

// mootFlags are the short forms of moot options.
const mootFlags = "CMqtTvx"

func (r *resolution) readArgs(args string) error {
	words, err := shlex.Split(args)
	if err != nil {
		return fmt.Errorf("%s have an unclosed quote", argsPlace)
	}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if len(word) < 2 || word[0] != '-' {
			return fmt.Errorf("%s: %q is not an option; quote a value that holds spaces", argsPlace, word)
		}
		for i := 1; i < len(word); i++ {
			flag := word[i]
			if option, ok := switchFlags[flag]; ok {
				r.set(option[0], option[1], argsPlace)
				continue
			} else if strings.IndexByte(mootFlags, flag) >= 0 {
				continue
			} else if _, ok := valueFlags[flag]; !ok {
				return fmt.Errorf("%s: kk does not support -%c", argsPlace, flag)
			}
			value := word[i+1:]
			if value == "" {
				if len(words) == 0 {
					return fmt.Errorf("%s: -%c has no value", argsPlace, flag)
				}
				value, words = words[0], words[1:]
			}
			r.setFlag(flag, value)
			break
		}
	}
	return r.err
}

func (r *resolution) setFlag(flag byte, value string) {
	switch flag {
	case 'F':
		r.configFile = value
	case 'o':
		if d, err := parseDirective(value, argsPlace); err != nil {
			r.fail(err)
		} else {
			r.add(d)
		}
	default:
		r.set(valueFlags[flag], value, argsPlace)
	}
}
