// One goroutine waits for input, after others have left threads parked.
package main

import (
	"os"
	"runtime"
	"time"
)

func main() {
	runtime.GOMAXPROCS(2)
	for i := 0; i < 20; i++ {
		go time.Sleep(time.Hour)
		time.Sleep(time.Millisecond)
	}
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1))
}
