// Package released tests the promises made to users of a release, against that release's own source and binary:
// what was written against it keeps working, and what it stored still opens.
package released
