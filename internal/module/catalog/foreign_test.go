package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestForeignModulesAreNotOurs(t *testing.T) {
	for _, name := range elsewhere {
		assert.Nil(t, Find(name), "kk has %s", name)
		assert.True(t, Foreign("ansible.legacy."+name), name)
	}
	assert.False(t, Foreign("ansible.builtin.cpoy"))
}
