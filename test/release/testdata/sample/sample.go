// Package sample has one of each kind of declaration.
package sample

import "time"

type Mode uint8

const (
	slow Mode = iota
	Fast
)

func (Mode) String() string { return "" }

type Box[T any] struct {
	Mode
	Item   T `json:"item"`
	hidden int
}

func New[T comparable](item T, modes ...Mode) (box *Box[T], err error) { return nil, ErrEmpty }

func (b *Box[T]) Set(item T) {}

func (b *Box[T]) reset() {}

type Span = time.Duration

type Sink interface{ Put(span Span) error }

var ErrEmpty error
