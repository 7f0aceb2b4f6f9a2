// Each way in which Go leaves or rearranges a goroutine's stack: kinds MODES SECONDS [PROFILE].
// MODES has commas between them. PROFILE is for Go's own profiler to write.
package main

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	sink    uint64
	garbage []byte
	nowhere *uint64
)

//go:noinline
func burn(x uint64, rounds int) uint64 {
	for i := 0; i < rounds; i++ {
		x = x*31 + x>>7
	}
	return x
}

//go:noinline
func leaf() {
	sink += burn(sink+1, 200000)
}

func inner() {
	sink += burn(sink+1, 200000) // line: inner
}

func middle() {
	inner() // line: middle
}

//go:noinline
func inlined() {
	middle() // line: inlined
}

// The heap grows and is swept on the thread's own stack.
//
//go:noinline
func allocate() {
	for i := 0; i < 100; i++ {
		garbage = make([]byte, 40000)
	}
}

//go:noinline
func descend(depth int) uint64 {
	if depth == 0 {
		return 1
	}
	return descend(depth-1) + 1
}

//go:noinline
func grower(done chan uint64) {
	done <- descend(1000)
}

//go:noinline
func grow() {
	done := make(chan uint64)
	for i := 0; i < 20; i++ {
		go grower(done)
		sink += <-done
	}
}

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		sink += uint64(time.Since(time.Now()))
	}
}

//go:noinline
func signals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGURG)
	process, thread := os.Getpid(), syscall.Gettid()
	for i := 0; i < 200; i++ {
		_ = syscall.Tgkill(process, thread, syscall.SIGURG)
	}
}

//go:noinline
func rescue() {
	_ = recover()
	sink += burn(sink+1, 200000)
}

//go:noinline
func fault() {
	sink += *nowhere // line: fault
}

//go:noinline
func panics() {
	defer rescue()
	fault()
}

//go:noinline
func yield() {
	for i := 0; i < 1000; i++ {
		runtime.Gosched()
	}
}

//go:noinline
func spawn() {
	_ = exec.Command("/nonexistent").Run()
}

//go:noinline
func mixed() {
	numbers := make([]int, 4000)
	for i := range numbers {
		numbers[i] = int(burn(uint64(i), 200))
	}
	sort.Ints(numbers)
	sink += uint64(sha256.Sum256(make([]byte, 100000))[0])
}

func init() {
	if os.Args[1] == "signals" {
		runtime.LockOSThread()
	}
}

func main() {
	work := map[string]func(){
		"leaf": leaf, "inlined": inlined, "allocate": allocate, "grow": grow, "clock": clock,
		"signals": signals, "panics": panics, "yield": yield, "spawn": spawn, "mixed": mixed,
	}
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	if len(os.Args) > 3 {
		file, _ := os.Create(os.Args[3])
		_ = pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	for _, mode := range strings.Split(os.Args[1], ",") {
		for end := cpuSeconds() + seconds; cpuSeconds() < end; {
			work[mode]()
		}
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}
