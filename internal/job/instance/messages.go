package instance

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"cotenant/config"
)

func messagesPath(paths config.Paths) string { return filepath.Join(paths.State, "messages") }

// LeaveMessage keeps a sentence for the user's next command to print.
func LeaveMessage(paths config.Paths, sentence string) error {
	file, err := os.OpenFile(messagesPath(paths), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(sentence + "\n")
	return errors.Join(err, file.Close())
}

// TakeMessages gives each message to one caller only.
func TakeMessages(paths config.Paths) []string {
	taken := messagesPath(paths) + "." + strconv.Itoa(os.Getpid())
	if os.Rename(messagesPath(paths), taken) != nil {
		return nil
	}
	defer os.Remove(taken)
	content, _ := os.ReadFile(taken) // what was read is still worth telling
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
}
