// Go calls C, and C calls Go: cgo MODE[,MODE]... SECONDS. The C is in native.c.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
void c_burn(int rounds);
void c_calls_back(int depth);
void c_starts_thread(void);
double c_cpu_seconds(void);
*/
import "C"

import (
	"os"
	"strconv"
	"strings"
)

var sink uint64

//go:noinline
func burn(x uint64) uint64 {
	for i := 0; i < 200000; i++ {
		x = x*31 + x>>7
	}
	return x
}

//go:noinline
func descend(depth int) uint64 {
	if depth == 0 {
		return 1
	}
	return descend(depth-1) + 1
}

//export goCallback
func goCallback(depth C.int) {
	if depth > 0 {
		C.c_calls_back(depth - 1)
		return
	}
	// The goroutine's stack moves while C frames wait for it.
	sink += descend(2000)
	sink += burn(sink + 1)
}

//go:noinline
func call() {
	C.c_burn(200000)
}

//go:noinline
func brief() {
	for i := 0; i < 10000; i++ {
		C.c_burn(0)
	}
}

//go:noinline
func caller(done chan bool) {
	C.c_calls_back(1)
	done <- true
}

//go:noinline
func callback() {
	done := make(chan bool)
	go caller(done)
	<-done
}

//go:noinline
func thread() {
	C.c_starts_thread()
}

func main() {
	work := map[string]func(){
		"call": call, "brief": brief, "callback": callback, "thread": thread,
	}
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	for _, mode := range strings.Split(os.Args[1], ",") {
		for end := float64(C.c_cpu_seconds()) + seconds; float64(C.c_cpu_seconds()) < end; {
			work[mode]()
		}
	}
}
