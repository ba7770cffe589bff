package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/get"
)

type getFlags struct {
	destination
	job get.Job
}

func getCommand() *cobra.Command {
	f := getFlags{destination: destination{timeout: 30 * time.Second}}
	command := &cobra.Command{
		Use:   "get --target URL --table T [--column NAME]... [--hex] [KEY]...",
		Short: "Read rows by key, and print each as a line of JSON",
		Long: `Get reads the row of each KEY, or without any, of each line of standard input.
It prints one JSON object for each, in the same order. A missing row has
"found":false. A key that cannot be read has "error", and makes the exit status 1.

Bytes that are UTF-8 are printed as a string, and others as {"hex":"..."}.
Kafka cannot be read by key.`,
		Example: `  sluice get --target hbase://localhost:16000 --table users alice bob
  sluice get --target hbase+zk://localhost:2181/hbase --table users --column d:email < keys.txt`,
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := command.Flags()
	f.addFlags(flags)
	flags.Lookup("target").Usage = "`URL` of the cluster: hbase://, hbase+zk://, fluss:// or embedded://, then host:port,... (default: $" + urlVariable + ")"
	flags.Lookup("table").Usage = "`name` of the table"
	flags.StringArrayVar(&f.job.Columns, "column", nil, "`name` of a column to read, on HBase family:qualifier; may be repeated (default: all)")
	flags.BoolVar(&f.job.Hex, "hex", false, "the keys are written in hexadecimal")
	f.addAccessFlags(flags)
	return command
}

func (f *getFlags) run(command *cobra.Command, keys []string) error {
	switch {
	case !f.findURL(command):
		return errNoURL
	case f.isKafka():
		return errors.New(f.urlSource + ": Kafka cannot be read by key")
	}
	conn, err := f.connect(command, false)
	if err != nil {
		return err
	}
	defer conn.close()
	job := f.job
	job.Table, job.Keys, job.Input, job.Output = f.table, keys, command.InOrStdin(), command.OutOrStdout()
	return get.Run(command.Context(), conn.client, job)
}
