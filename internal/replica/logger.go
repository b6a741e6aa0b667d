package replica

import (
	"context"
	"fmt"
	"log/slog"
)

// raftLogger keeps Raft's running commentary to the debug level.
type raftLogger struct{ logger *slog.Logger }

func (l raftLogger) log(level slog.Level, text func() string) {
	if l.logger.Enabled(context.Background(), level) {
		l.logger.Log(context.Background(), level, "raft: "+text())
	}
}

func (raftLogger) Debug(...any)          {}
func (raftLogger) Debugf(string, ...any) {}
func (l raftLogger) Info(v ...any)       { l.Infof("%s", fmt.Sprint(v...)) }
func (l raftLogger) Warning(v ...any)    { l.Info(v...) }
func (l raftLogger) Error(v ...any)      { l.Errorf("%s", fmt.Sprint(v...)) }
func (l raftLogger) Fatal(v ...any)      { l.Panic(v...) }
func (l raftLogger) Panic(v ...any)      { l.Panicf("%s", fmt.Sprint(v...)) }

func (l raftLogger) Warningf(format string, v ...any) { l.Infof(format, v...) }
func (l raftLogger) Fatalf(format string, v ...any)   { l.Panicf(format, v...) }

func (l raftLogger) Infof(format string, v ...any) {
	l.log(slog.LevelDebug, func() string { return fmt.Sprintf(format, v...) })
}

func (l raftLogger) Errorf(format string, v ...any) {
	l.log(slog.LevelError, func() string { return fmt.Sprintf(format, v...) })
}

// Panicf is how Raft says that this replica lacks what it had promised to keep.
func (raftLogger) Panicf(format string, v ...any) {
	panic(halt{fmt.Errorf("this node's replica contradicts the others, as after a restore from a backup; "+
		"forget the node and let it join with an empty data directory: %s", fmt.Sprintf(format, v...))})
}
