// Waits in a system call, under an inlined call.
package main

import "syscall"

var sink int

//go:noinline
func awaitInput() {
	syscall.Write(1, []byte("ready\n"))
	sink, _ = syscall.Read(0, make([]byte, 1)) /* line of awaitInput */
}

func ring() {
	awaitInput() /* line of ring */
	sink++
}

func main() {
	ring() /* line of main */
}
