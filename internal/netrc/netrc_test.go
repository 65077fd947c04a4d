package netrc

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLogin(t *testing.T) {
	const text = "# machine c login x\nmachine a login ann password one\nmachine b\n  login bob\n  password two\n"
	require.Equal(t, "ann:one", Login(text, "a").String())
	require.Equal(t, "bob:two", Login(text+"default login any password three", "b").String())
	require.Equal(t, "any:three", Login(text+"default login any password three", "c").String())
	require.Nil(t, Login(text, "c"))
}
