package kafka

import "encoding/binary"

// murmur2 is the 32-bit MurmurHash2 with the seed of Kafka's Java client.
func murmur2(key []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * multiplier
		word ^= word >> 24
		hash = hash*multiplier ^ word*multiplier
	}
	if len(key) > 0 {
		for i, b := range key {
			hash ^= uint32(b) << (8 * i)
		}
		hash *= multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
