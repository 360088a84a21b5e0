package policywatch

import (
	"testing"
	"time"
)

func TestStatusConflictTimer(t *testing.T) {
	type step struct {
		second            int
		newResult         bool
		differs, expected bool
	}
	for name, steps := range map[string][]step{
		"equal state is never overwritten": {{second: 0}, {second: 60}},
		"different state is overwritten after overwriteDelay": {
			{second: 0, differs: true}, {second: 9, differs: true}, {second: 10, differs: true, expected: true},
		},
		"equal state restarts the delay": {
			{second: 0, differs: true}, {second: 5}, {second: 10, differs: true}, {second: 20, differs: true, expected: true},
		},
		"each result allows one overwrite": {
			{second: 0, differs: true}, {second: 10, differs: true, expected: true},
			{second: 20, differs: true}, {second: 60, differs: true},
			{second: 70, differs: true, newResult: true}, {second: 80, differs: true, expected: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var timer StatusConflictTimer
			for _, step := range steps {
				if step.newResult {
					timer.AllowOverwrite()
				}
				actual := timer.ShouldOverwrite(time.Unix(int64(step.second), 0), step.differs)
				if actual != step.expected {
					t.Errorf("ShouldOverwrite at second %d = %t, expected %t", step.second, actual, step.expected)
				}
			}
		})
	}
}
