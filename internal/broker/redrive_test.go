package broker

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/kancilmq/kancil/internal/shard"
)

func dyingInto(dead string, more table) table {
	args := table{"x-dead-letter-exchange": word(""), "x-dead-letter-routing-key": word(dead)}
	maps.Copy(args, more)
	return args
}

func (s *scene) redrive(queue string, options RedriveOptions) RedriveProgress {
	s.t.Helper()
	s.pause(time.Second)
	_, err := s.Redrive(queue, options)
	s.must(err)
	s.pause(time.Second)
	progress, _, err := s.LastRedrive(queue, false)
	s.must(err)
	return progress
}

func TestRedrivenMessagesThatDieAgainAtOnceAreNotKeptOutByTheirOriginals(t *testing.T) {
	for name, dead := range map[string]table{
		"keys":        {"x-message-deduplication": yes},
		"cached keys": {"x-message-deduplication": yes, "x-cache-ttl": number(3_600_000)},
		"room":        {"x-max-length": number(30), "x-overflow": word("reject-publish")},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(s *scene) {
				s.declare("dead", dead)
				s.declare("q", dyingInto("dead", table{"x-message-ttl": number(0)}))
				for id := range 30 {
					s.send("q", keyed(id, fmt.Sprint("key ", id)))
				}
				if p := s.redrive("dead", RedriveOptions{}); p.Moved != 30 {
					s.t.Errorf("%+v, want 30 moved", p)
				}
				s.wantStatus("dead", shard.Status{Ready: 30})
			})
		})
	}
}

func TestNoQueueMakesRoomForARedrive(t *testing.T) {
	for _, overflow := range []string{"drop-head", "reject-publish", "reject-publish-dlx"} {
		inScene(t, func(s *scene) {
			s.declare("letters", nil)
			s.declare("q", dyingInto("letters", table{"x-max-length": number(3), "x-overflow": word(overflow)}))
			s.send("q", keyed(1, ""), keyed(2, ""))
			s.send("letters", keyed(3, ""), keyed(4, ""), keyed(5, ""))
			if p := s.redrive("letters", RedriveOptions{Destination: "q"}); p.Moved != 1 || p.Skipped != 2 {
				s.t.Errorf("%s: %+v, want 1 moved and 2 skipped", overflow, p)
			}
			if q, letters := s.takeAll("q"), s.takeAll("letters"); !slices.Equal(q, []int{1, 2, 3}) || !slices.Equal(letters, []int{4, 5}) {
				s.t.Errorf("%s: the queues have %v and %v", overflow, q, letters)
			}
		})
	}
}

func TestARedriveKeepsWhatItSendsToAQueueThatIsBeingDeleted(t *testing.T) {
	inScene(t, func(s *scene) {
		s.declare("letters", nil)
		s.declare("q", nil)
		s.send("letters", keyed(1, ""))
		_, err := s.engine("q").Delete(false, false, &s.due) // and its definition has yet to go
		s.must(err)
		s.redrive("letters", RedriveOptions{Destination: "q"})
		s.wantStatus("letters", shard.Status{Ready: 1})
	})
}
