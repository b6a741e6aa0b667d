package store

// choresMax is how many chores run at once. Each may write a few megabytes.
const choresMax = 2

// Chore runs work that writes like a publisher, though no client asked for it,
// once there is room. The work must not wait for the disk.
func (s *Store) Chore(work func()) {
	s.chores <- struct{}{}
	defer func() { <-s.chores }()
	s.Admit()
	work()
}
