// Caplibrary builds the cap's library under a release's prefix, where the program will look for it, and prints its path.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"cotenant/internal/runner/memcap"
	"cotenant/internal/runner/memcap/library"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: caplibrary PREFIX COMPILER [FLAG...]")
	}
	output := filepath.Join(os.Args[1], library.Folder, library.Name())
	err := os.MkdirAll(filepath.Dir(output), 0o755)
	if err != nil {
		log.Fatal(err)
	}
	err = memcap.Build(context.Background(), os.Args[2:], output)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(output)
}
