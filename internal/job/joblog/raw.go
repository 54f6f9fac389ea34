package joblog

import (
	"io"
	"time"
)

// Scan passes on the job's bytes from an offset in its output, through a buffer of the caller's.
// Offsets jump where the log has left something out. It stops at take's first error.
func Scan(path string, from int64, buffer []byte, take func(offset int64, output []byte) error) error {
	v, err := openView(path, from)
	if err != nil {
		return err
	}
	defer v.close()
	for _, p := range v.pieces {
		if p.offset == notTheJobs {
			continue
		}
		for done := int64(0); done < p.Size(); {
			output := buffer[:min(int64(len(buffer)), p.Size()-done)]
			if _, err := io.ReadFull(p, output); err != nil {
				return err
			}
			if err := take(p.offset+done, output); err != nil {
				return err
			}
			done += int64(len(output))
		}
	}
	return nil
}

// End returns at most the last size bytes of a log as they were written, and when it last grew.
func End(path string, size int64) (output []byte, written time.Time, err error) {
	v, err := openView(path, 0)
	if err != nil {
		return nil, written, err
	}
	defer v.close()
	output = make([]byte, min(size, v.size))
	_, err = v.ReadAt(output, v.size-int64(len(output)))
	return output, v.written, err
}
