package harness

import (
	"fmt"
	"math/rand/v2"
	"runtime"
)

// Loopback returns an address of this machine. On Linux it is one that nobody else
// uses, so its ports stay free while a broker restarts.
func Loopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
}
