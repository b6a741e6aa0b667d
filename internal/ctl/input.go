package ctl

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// password returns the second argument, or else a line of standard input.
func (c *call) password() (password string, err error) {
	if len(c.args) > 1 {
		password = c.args[1]
	} else {
		line, err := c.readSecret()
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		// rabbitmqctl trims spaces too; PowerShell adds the byte order mark.
		if password = strings.TrimSpace(strings.TrimPrefix(string(line), "\ufeff")); password == "" {
			return "", fail(exitData, "Error:\nPassword is not provided via argument or stdin")
		}
	}
	if !utf8.ValidString(password) { // JSON would replace such bytes without a word
		return "", badArgument("the password is not UTF-8")
	}
	return password, nil
}

// confirm shows a warning, which is already escaped, and fails unless the answer is yes.
func (c *call) confirm(warning string) error {
	_, _ = io.WriteString(c.process.Stderr, warning+"\nType yes to go on: ")
	line, err := c.readLine()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if strings.TrimSpace(string(line)) != "yes" {
		return fail(exitUsage, "\nError:\nNothing was changed. Type yes, or pass --yes.")
	}
	return nil
}

func (c *call) readLine() ([]byte, error) {
	return interruptibly(c.ctx, func() ([]byte, error) { return bufio.NewReader(c.process.Stdin).ReadBytes('\n') })
}

func (c *call) readSecret() ([]byte, error) {
	file, isFile := c.process.Stdin.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		c.announce("Password: ")
		return c.readLine()
	}
	fd := int(file.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	_, _ = io.WriteString(c.process.Stderr, "Password: ")
	defer func() {
		_ = term.Restore(fd, state) // an interrupted read leaves the echo off
		_, _ = io.WriteString(c.process.Stderr, "\n")
	}()
	return interruptibly(c.ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}

// interruptibly abandons read when ctx ends. Nobody waits for it then: a read of
// standard input cannot be interrupted, and the process is about to end.
func interruptibly(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	type result struct {
		data []byte
		err  error
	}
	done := make(chan result, 1)
	go func() {
		data, err := read()
		done <- result{data, err}
	}()
	select {
	case r := <-done:
		return r.data, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
