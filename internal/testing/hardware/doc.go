// Package hardware holds the test that runs cotenant on a real card. The same scenarios run on the rig, which checks the test itself.
package hardware
