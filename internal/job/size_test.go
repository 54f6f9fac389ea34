package job

import (
	"reflect"
	"testing"
)

// Go's next size of allocation would cost a queue of 50,000 jobs 6 MB more, of the 100 that its daemon may have.
func TestARecordStaysWithinItsSizeOfAllocation(t *testing.T) {
	const sizeClass = 768
	const header = 8
	size := reflect.TypeFor[Job]().Size()
	if size+header > sizeClass {
		t.Errorf("a Job has grown to %d bytes: put what few jobs have behind a pointer", size)
	}
}
