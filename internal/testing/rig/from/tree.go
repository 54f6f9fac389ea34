package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"strconv"
	"strings"
)

// A node is an element of `nvidia-smi -q -x`, or a line of `nvidia-smi -q` with the lines that are indented below it.
type node struct {
	XMLName  xml.Name
	Value    string  `xml:",chardata"`
	Children []*node `xml:",any"`
}

func parse(content []byte) (*node, error) {
	if bytes.Contains(content, []byte("<nvidia_smi_log>")) {
		return parseXML(content)
	}
	_, log, found := strings.Cut(string(content), "=NVSMI LOG=")
	if !found {
		return nil, errors.New("it holds no output of `nvidia-smi -q` or `nvidia-smi -q -x`")
	}
	// A capture goes on with other commands, each below a line of hashes.
	log, _, _ = strings.Cut(log, "\n#")
	return parseText(log), nil
}

func parseXML(content []byte) (*node, error) {
	root := new(node)
	return root, xml.Unmarshal(content, root)
}

// parseText spells names as the XML does, in lower case with underscores.
func parseText(log string) *node {
	type level struct {
		node   *node
		indent int
	}
	open := []level{{new(node), -1}}
	for line := range strings.Lines(log) {
		name, value, _ := strings.Cut(line, " : ")
		words := strings.Fields(strings.ToLower(name))
		if len(words) == 0 {
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if indent == 0 && words[0] == "gpu" {
			words = words[:1] // its bus id follows
		}
		for open[len(open)-1].indent >= indent {
			open = open[:len(open)-1]
		}
		child := &node{XMLName: xml.Name{Local: strings.Join(words, "_")}, Value: value}
		parent := open[len(open)-1].node
		parent.Children = append(parent.Children, child)
		open = append(open, level{child, indent})
	}
	return open[0].node
}

// all gives the nodes at each of the paths, such as "clocks/sm".
func (n *node) all(paths ...string) (found []*node) {
	for _, path := range paths {
		name, rest, deeper := strings.Cut(path, "/")
		for _, child := range n.Children {
			switch {
			case child.XMLName.Local != name:
			case deeper:
				found = append(found, child.all(rest)...)
			default:
				found = append(found, child)
			}
		}
	}
	return found
}

// text is the value at the first of the paths that exists. Drivers name the same reading differently.
func (n *node) text(paths ...string) string {
	found := n.all(paths...)
	if len(found) == 0 {
		return ""
	}
	return strings.TrimSpace(found[0].Value)
}

// absent is the rig's value for a reading that the card does not have.
const absent = -1

// number is the first number at the paths, as in "16x" or "67.03 W". Words, such as N/A, are absent.
func (n *node) number(paths ...string) float64 {
	for _, found := range n.all(paths...) {
		value, err := strconv.ParseFloat(strings.TrimSuffix(firstWord(found.Value), "x"), 64)
		if err == nil {
			return value
		}
	}
	return absent
}

func firstWord(s string) string {
	word, _, _ := strings.Cut(strings.TrimSpace(s), " ")
	return word
}
