// Kafkaonly is a user's program that needs no other driver. It names no broker, and prints what Open says to that.
package main

import (
	"context"
	"fmt"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

func main() {
	_, err := sluice.Open(context.Background(), kafka.New(kafka.Config{}))
	fmt.Println(err)
}
