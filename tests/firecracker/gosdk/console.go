package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

const (
	promptMark = "<ready>"
	statusMark = "<status>"
)

// A console talks to the shell that is the guest's init.
type console struct {
	keyboard io.Writer
	screen   *bufio.Reader
}

// awaitPrompt returns what was shown before the prompt.
func (c console) awaitPrompt() string {
	shown := ""
	for !strings.HasSuffix(shown, promptMark) {
		part, err := c.screen.ReadString('>')
		shown += part
		check("reading the console after "+shown, err)
	}
	return strings.TrimSuffix(shown, promptMark)
}

// run returns the output of a line of shell, which must succeed.
func (c console) run(command string) string {
	_, err := fmt.Fprintln(c.keyboard, command)
	check("typing", err)
	output, status, _ := strings.Cut(c.awaitPrompt(), statusMark)
	if status != "0" {
		check(command, fmt.Errorf("status %s: %s", status, output))
	}
	return strings.TrimSpace(output)
}
