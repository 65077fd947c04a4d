package library

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/binary"
	"math/big"
	"math/bits"
	"slices"

	"kk.dev/kk/internal/jinja/py"
)

func randomFilters() table {
	return table{
		"random": py.Def("start? step? seed?", pickRandom),
		"shuffle": onItems("seed?", func(c *py.Call, items []py.Value) py.Value {
			var seed py.Value
			if c.Flag("seed") {
				seed = c.Arg("seed")
			}
			random, items := randomSource(c, seed), slices.Clone(items)
			for i := len(items) - 1; i > 0; i-- {
				j := random.below(uint64(i + 1))
				items[i], items[j] = items[j], items[i]
			}
			return py.NewList(items)
		}),
	}
}

func pickRandom(c *py.Call) py.Value {
	choices, isList := asList(c.Self)
	switch {
	case py.IsNumber(c.Self):
		step := 1
		if c.Flag("step") {
			step = c.Int("step", 1)
		}
		choices = py.NewRange(int64(c.Int("start", 0)), int64(py.Int(c.Self)), int64(step))
	case c.Flag("start") || c.Flag("step"):
		py.Fail("start and step go only with an integer")
	case !isList:
		choices = py.NewList(py.Iterate(py.Text(c.Self)))
	}
	if choices.Len() == 0 {
		py.Fail("there is nothing to choose from")
	}
	return choices.At(int(randomSource(c, c.Arg("seed")).below(uint64(choices.Len()))))
}

// randomSource is Python's random.Random(seed), so that a seed picks what it picks in Ansible.
// Without a seed it draws a fresh one, which is all that has to be journalled.
func randomSource(c *py.Call, seed py.Value) *twister {
	c.Spend(100)
	if seed == nil {
		seed = c.Impure(func() (py.Value, error) { return rand.Text(), nil })
	}
	return seededTwister(seed)
}

// SeededPicker gives the indexes that Python's random.Random(seed).choice picks, one after another.
func SeededPicker(seed string) func(n int) int {
	t := seededTwister(seed)
	return func(n int) int { return int(t.below(uint64(n))) }
}

func seededTwister(seed py.Value) *twister {
	var number []byte
	if text, ok := seed.(string); ok {
		sum := sha512.Sum512([]byte(text))
		number = new(big.Int).SetBytes(append([]byte(text), sum[:]...)).Bytes()
	} else {
		number = py.Widen(seed).Bytes()
	}
	slices.Reverse(number)
	key := make([]uint32, max(1, (len(number)+3)/4))
	number = append(number, 0, 0, 0, 0)
	for i := range key {
		key[i] = binary.LittleEndian.Uint32(number[4*i:])
	}
	return newTwister(key)
}

// twister is the Mersenne Twister MT19937.
type twister struct {
	state [twisterSize]uint32
	at    int
}

const twisterSize = 624

func newTwister(key []uint32) *twister {
	t := &twister{}
	s := &t.state
	spread := func(i int) uint32 { return s[i-1] ^ s[i-1]>>30 }
	s[0] = 19650218
	for i := 1; i < twisterSize; i++ {
		s[i] = 1812433253*spread(i) + uint32(i)
	}
	i := 1
	mix := func(factor, offset uint32) {
		s[i] = (s[i] ^ spread(i)*factor) + offset
		if i++; i == twisterSize {
			s[0], i = s[i-1], 1
		}
	}
	for n := range max(twisterSize, len(key)) {
		mix(1664525, key[n%len(key)]+uint32(n%len(key)))
	}
	for range twisterSize - 1 {
		mix(1566083941, -uint32(i))
	}
	s[0] = 1 << 31
	return t
}

func (t *twister) next() uint32 {
	s, i := &t.state, t.at
	t.at = (i + 1) % twisterSize
	joined := s[i]&(1<<31) | s[t.at]&^(1<<31)
	y := s[(i+397)%twisterSize] ^ joined>>1 ^ joined&1*0x9908b0df
	s[i] = y
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// below picks a number under n, drawing just the bits that Python does.
func (t *twister) below(n uint64) uint64 {
	for size := bits.Len64(n); ; {
		pick := uint64(t.next() >> max(32-size, 0))
		if size > 32 {
			pick |= uint64(t.next()>>(64-size)) << 32
		}
		if pick < n {
			return pick
		}
	}
}
