// Command gen turns protocol.txt into the method codecs of package wire.
// It runs in that package's directory, through go generate.
package main

import (
	"log"
	"os"
)

func main() {
	if err := writeFiles(); err != nil {
		log.Fatal(err)
	}
}

func writeFiles() error {
	description, err := os.ReadFile("protocol.txt")
	if err != nil {
		return err
	}
	files, err := generate(string(description))
	if err != nil {
		return err
	}
	for name, source := range files {
		if err := os.WriteFile(name, source, 0o644); err != nil {
			return err
		}
	}
	return nil
}
