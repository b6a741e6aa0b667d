package main

// A run is a stretch of a method whose offsets are constant, so that one
// length check covers it. All but a method's last end in a length prefix.
type run struct {
	size  int
	slots []slot
	tail  *field // the string or table that follows the run, if any
}

// A slot is a number, a length prefix or a byte of packed bits.
type slot struct {
	offset int
	fields []field // several only if they are bits
}

func layOut(fields []field) []run {
	var runs []run
	var r run
	for i, f := range fields {
		if f.width == 0 && i > 0 && fields[i-1].width == 0 {
			if last := &r.slots[len(r.slots)-1]; len(last.fields) < 8 {
				last.fields = append(last.fields, f)
				continue
			}
		}
		r.slots = append(r.slots, slot{r.size, []field{f}})
		r.size += max(f.width, 1)
		if f.variable {
			r.tail = &f
			runs, r = append(runs, r), run{}
		}
	}
	return append(runs, r)
}
