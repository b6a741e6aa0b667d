package route

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestChildrenStayFindableAsTheirTableGrowsAndShrinks(t *testing.T) {
	const count = 500
	var root node[int]
	children := make([]*node[int], count)
	for i := range children {
		children[i] = root.ensureChild([]byte(strconv.Itoa(i)))
	}
	for _, gone := range rand.New(rand.NewPCG(1, 1)).Perm(count) {
		children[gone].unbind(nil)
		children[gone] = nil
		for i, want := range children {
			if label := []byte(strconv.Itoa(i)); root.child(label, hashLabel(label)) != want {
				t.Fatalf("child %d is wrong after removing %d", i, gone)
			}
		}
		if len(root.edges) > 8*root.edgeCount {
			t.Fatalf("%d slots for %d children", len(root.edges), root.edgeCount)
		}
	}
}
