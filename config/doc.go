// Package config holds cotenant's settings, the units that users type, and the places where it keeps files.
package config
