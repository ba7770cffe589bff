package hbasewire

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPanicInAQuestionIsItsError(t *testing.T) {
	r := roster{seeds: []string{"master"}}
	_, err := r.ask(t.Context(), func(context.Context, string) (string, error) { panic("no certificate") })
	require.ErrorContains(t, err, "no certificate")
}
