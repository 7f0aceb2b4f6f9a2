// The stack grows several times on the way down, and each time a call starts again.
package main

type walker struct{ steps int }

//go:noinline
func (w *walker) descend(depth int) {
	var room [64]int
	room[depth%64] = 1
	if depth > 1 {
		w.descend(depth - 1)
	}
	w.steps += room[depth%64]
}

func main() {
	new(walker).descend(100)
}
