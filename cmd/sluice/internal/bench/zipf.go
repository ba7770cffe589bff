package bench

import (
	"math"
	"math/rand/v2"
)

// A zipf draws key k, counted from 1, in proportion to 1/k^exponent. Unlike [rand.Zipf] it takes
// exponents of 1 and below. It uses Hörmann and Derflinger's rejection-inversion, which needs no table.
type zipf struct {
	exponent, keys float64
	// from and to bound the area that a draw falls in.
	from, to float64
	// sure is how far below a key a draw may fall and be accepted without a test.
	sure float64
}

func newZipf(exponent float64, keys int64) *zipf {
	z := &zipf{exponent: exponent, keys: float64(keys)}
	z.from, z.to = z.start(1), z.area(z.keys+0.5)
	z.sure = 2 - z.inverse(z.start(2))
	return z
}

// draw counts the keys from 0.
func (z *zipf) draw(random *rand.Rand) int64 {
	for {
		area := z.from + random.Float64()*(z.to-z.from)
		x := z.inverse(area)
		if key := min(max(math.Round(x), 1), z.keys); key-x <= z.sure || area >= z.start(key) {
			return int64(key) - 1
		}
	}
}

// start is where a key's own part of the area begins. It ends half way to the next key.
func (z *zipf) start(key float64) float64 { return z.area(key+0.5) - math.Pow(key, -z.exponent) }

// area is the integral of 1/t^exponent from 1 to x.
func (z *zipf) area(x float64) float64 {
	if rest := 1 - z.exponent; rest != 0 {
		return math.Expm1(rest*math.Log(x)) / rest
	}
	return math.Log(x)
}

func (z *zipf) inverse(area float64) float64 {
	if rest := 1 - z.exponent; rest != 0 {
		return math.Exp(math.Log1p(rest*area) / rest)
	}
	return math.Exp(area)
}
