package rig

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
)

// Run gives a program that is not a test a T. When f returns or fails, Run
// stops what f started and returns the failures.
func Run(f func(T)) error {
	s := &session{}
	for step := func() { f(s) }; step != nil; step = s.nextCleanup() {
		var wg sync.WaitGroup
		wg.Go(step) // Fatalf ends the goroutine that calls it
		wg.Wait()
	}
	return s.failure()
}

type session struct {
	mu       sync.Mutex
	cleanups []func()
	failures []error
}

func (*session) Helper() {}

func (s *session) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (s *session) nextCleanup() func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cleanups) == 0 {
		return nil
	}
	last := s.cleanups[len(s.cleanups)-1]
	s.cleanups = s.cleanups[:len(s.cleanups)-1]
	return last
}

func (s *session) TempDir() string {
	dir, err := os.MkdirTemp("", "gate-rig-")
	must(s, "making a temporary folder", err)
	s.Cleanup(func() { must(s, "removing a temporary folder", os.RemoveAll(dir)) })
	return dir
}

func (s *session) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.failures...)
}

func (s *session) Failed() bool { return s.failure() != nil }

func (*session) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *session) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures, fmt.Errorf(format, args...))
}

func (s *session) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

// Skipf fails, since a program has nothing to skip to.
func (s *session) Skipf(format string, args ...any) { s.Fatalf(format, args...) }
