// Package e2e tests the built binary on the rig, as a user would run it.
//
// Most tests are scripts, testdata/AREA_CASE.txt. Those that need a terminal, a server or a loop are in Go.
package e2e
