package api

import "github.com/kancilmq/kancil/internal/broker"

type redriveRequest struct {
	Count       looseInt `json:"count" doc:"The most messages to move. With 0, or none, all of them."`
	Rate        float64  `json:"rate" doc:"The most messages a second."`
	Reason      string   `json:"reason" doc:"Moves only those whose last death was rejected, expired, maxlen or delivery_limit."`
	Destination string   `json:"destination" doc:"A queue to send them to, in place of the one in which each last died."`
}

func (redriveRequest) strict() {}

type redriveJob struct {
	State   broker.RedriveState `json:"state" enum:"running,finished,stopped,failed"`
	Total   int                 `json:"total" doc:"The most messages that it will look at."`
	Moved   int                 `json:"moved"`
	Skipped int                 `json:"skipped" doc:"Were not chosen, or their queue is missing or full. They stay where they were."`
	Error   string              `json:"error,omitempty"`
}

func jobOf(p broker.RedriveProgress) redriveJob {
	job := redriveJob{State: p.State, Total: p.Total, Moved: p.Moved, Skipped: p.Skipped}
	if p.Err != nil {
		job.Error = p.Err.Error()
	}
	return job
}

func (c *call) startRedrive(r redriveRequest) (job redriveJob, err error) {
	err = c.onQueue(func(s *broker.Session, name string) error {
		progress, err := s.Redrive(name, broker.RedriveOptions{Count: int(r.Count), Rate: r.Rate, Reason: r.Reason, Destination: r.Destination})
		job = jobOf(progress)
		return err
	})
	return job, err
}

func (c *call) lastRedrive(stop bool) (job redriveJob, err error) {
	err = c.onQueue(func(s *broker.Session, name string) error {
		progress, found, err := s.LastRedrive(name, stop)
		if job = jobOf(progress); err == nil && !found {
			return errNotFound
		}
		return err
	})
	return job, err
}

func (c *call) showRedrive() (redriveJob, error) { return c.lastRedrive(false) }

func (c *call) stopRedrive() error {
	_, err := c.lastRedrive(true)
	return err
}
