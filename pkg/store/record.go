package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	bolt "go.etcd.io/bbolt"
	"k8s.io/apimachinery/pkg/labels"
)

var (
	// objectsBucket maps a path to: revision (8 bytes), expiry (8), size (4), length of labels (4), labels, data.
	objectsBucket = []byte("objects")
	// largeBucket has a bucket for the data of each large object. bbolt rewrites
	// a whole leaf to change one key, so large data must not share one.
	largeBucket = []byte("large")
	dataField   = []byte("data")
	// expiryBucket's keys are an expiry followed by a path.
	expiryBucket = []byte("expiry")
)

const (
	recordHeaderSize = 24
	maxInlineSize    = 8 << 10
)

// record is one version of an object. It does not change once committed.
type record struct {
	revision uint64
	// expires is in Unix nanoseconds, or 0 for never.
	expires int64
	// labels is JSON, kept apart so that a selector can pass an object by without decoding it.
	labels []byte
	size   int
	data   []byte
}

func (r *record) mayMatch(selector labels.Selector) bool {
	if selector == nil || selector.Empty() {
		return true
	}
	var set labels.Set
	return json.Unmarshal(r.labels, &set) != nil || selector.Matches(set)
}

func (r *record) isLarge() bool { return r.size > maxInlineSize }

func (r *record) expiryKey(path []byte) []byte { return append(bigEndian(uint64(r.expires)), path...) }

func checksum(key, data []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, data)
}

func withChecksum(key, data []byte) []byte {
	return slices.Concat(data, binary.BigEndian.AppendUint32(nil, checksum(key, data)))
}

// verified undoes withChecksum.
func (s *Store) verified(key, stored []byte) ([]byte, error) {
	end := len(stored) - 4
	if end < 0 || checksum(key, stored[:end]) != binary.BigEndian.Uint32(stored[end:]) {
		return nil, s.damage(fmt.Errorf("the entry %.200q fails its checksum", key))
	}
	return stored[:end], nil
}

// parseRecord copies a record out of the file's mapping, but for the data of a large one.
func (s *Store) parseRecord(path, stored []byte) (*record, error) {
	stored, err := s.verified(path, stored)
	if err != nil {
		return nil, err
	}
	rest, labelsSize := bytes.Clone(stored[recordHeaderSize:]), binary.BigEndian.Uint32(stored[20:])
	return &record{
		revision: binary.BigEndian.Uint64(stored),
		expires:  int64(binary.BigEndian.Uint64(stored[8:])),
		size:     int(binary.BigEndian.Uint32(stored[16:])),
		labels:   rest[:labelsSize],
		data:     rest[labelsSize:],
	}, nil
}

// largeData's result is valid only during tx.
func (s *Store) largeData(tx *bolt.Tx, path []byte) ([]byte, error) {
	var stored []byte
	if bucket := tx.Bucket(largeBucket).Bucket(path); bucket != nil {
		stored = bucket.Get(dataField)
	}
	return s.verified(path, stored)
}

// fill completes a record from parseRecord.
func (s *Store) fill(tx *bolt.Tx, path []byte, r *record) error {
	if len(r.data) == r.size {
		return nil
	}
	data, err := s.largeData(tx, path)
	r.data = bytes.Clone(data)
	return err
}

// getRecord returns nil if there is nothing at path.
func (s *Store) getRecord(tx *bolt.Tx, path []byte) (*record, error) {
	stored := tx.Bucket(objectsBucket).Get(path)
	if stored == nil {
		return nil, nil
	}
	r, err := s.parseRecord(path, stored)
	if err != nil {
		return nil, err
	}
	return r, s.fill(tx, path, r)
}

func putRecord(tx *bolt.Tx, path []byte, r *record) error {
	stored := binary.BigEndian.AppendUint64(bigEndian(r.revision), uint64(r.expires))
	stored = binary.BigEndian.AppendUint32(stored, uint32(r.size))
	stored = binary.BigEndian.AppendUint32(stored, uint32(len(r.labels)))
	stored = append(stored, r.labels...)
	if r.isLarge() {
		bucket, err := tx.Bucket(largeBucket).CreateBucket(path)
		if err != nil {
			return err
		}
		if err := bucket.Put(dataField, withChecksum(path, r.data)); err != nil {
			return err
		}
	} else {
		stored = append(stored, r.data...)
	}
	if r.expires != 0 {
		if err := tx.Bucket(expiryBucket).Put(r.expiryKey(path), nil); err != nil {
			return err
		}
	}
	return tx.Bucket(objectsBucket).Put(path, withChecksum(path, stored))
}

func deleteRecord(tx *bolt.Tx, path []byte, r *record) error {
	err := tx.Bucket(objectsBucket).Delete(path)
	if r.isLarge() {
		err = errors.Join(err, tx.Bucket(largeBucket).DeleteBucket(path))
	}
	if r.expires != 0 {
		err = errors.Join(err, tx.Bucket(expiryBucket).Delete(r.expiryKey(path)))
	}
	return err
}

// checkRecords verifies every checksum, and that each expiry is its object's.
func (s *Store) checkRecords(tx *bolt.Tx) error {
	err := tx.Bucket(objectsBucket).ForEach(func(path, stored []byte) error {
		r, err := s.parseRecord(path, stored)
		if err == nil && r.isLarge() {
			_, err = s.largeData(tx, path)
		}
		return err
	})
	if err != nil {
		return err
	}
	return tx.Bucket(expiryBucket).ForEach(func(key, _ []byte) error {
		_, err := s.expiring(tx, key)
		return err
	})
}

// expiring returns the record that a key of expiryBucket stands for.
func (s *Store) expiring(tx *bolt.Tx, key []byte) (*record, error) {
	r, err := s.getRecord(tx, key[8:])
	if err == nil && (r == nil || !bytes.Equal(r.expiryKey(key[8:]), key)) {
		err = s.damage(fmt.Errorf("the expiry of %.200q matches no object", key[8:]))
	}
	return r, err
}
