// Package bench measures the built binary on the rig, beside its peers. The script "run" installs those, and prints the table.
package bench
