package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
)

// output writes deliveries to a command's standard output.
type output struct {
	cmd     *cobra.Command
	buffer  *bufio.Writer
	file    *os.File      // set if the output is a regular file
	encoder *json.Encoder // set for --json
	raw     bool
	warned  bool // about a body with a line break
}

func newOutput(cmd *cobra.Command, asJSON, raw bool) *output {
	o := &output{cmd: cmd, buffer: bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), raw: raw}
	if file, ok := cmd.OutOrStdout().(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			o.file = file
		}
	}
	if asJSON {
		o.encoder = json.NewEncoder(o.buffer)
		o.encoder.SetEscapeHTML(false)
	}
	return o
}

func (o *output) write(d *amqp.Delivery) error {
	if o.encoder != nil {
		return o.encoder.Encode(deliveryToJSON(d))
	}
	if _, err := o.buffer.Write(d.Body); err != nil || o.raw {
		return err
	}
	if !o.warned && bytes.IndexByte(d.Body, '\n') >= 0 {
		o.warned = true
		warn(o.cmd, "a body has a line break, so it spans several lines; --json keeps each message on one")
	}
	return o.buffer.WriteByte('\n')
}

// flush hands over all that was written. It syncs a file, which is about to
// become the only copy of the messages.
func (o *output) flush() error {
	if err := o.buffer.Flush(); err != nil || o.file == nil {
		return err
	}
	return o.file.Sync()
}
