package gate

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // dryrun must resolve time zones on a machine without a zoneinfo database

	"github.com/robfig/cron/v3"

	"github.com/policyagent/policy-agent/api/v1alpha1"
)

// maxMergedPeriods bounds the search for the end of overlapping periods, which may have none.
const maxMergedPeriods = 500

// schedule is a compiled v1alpha1.Schedule.
//
// The cron library skips or repeats a start time that a daylight-saving change affects. It is therefore
// given wall-clock times, represented in UTC, and toInstant maps each result to exactly one instant.
type schedule struct {
	cron     *cron.SpecSchedule
	duration time.Duration
	location *time.Location
}

func compileSchedule(spec *v1alpha1.Schedule) (*schedule, error) {
	if strings.Contains(spec.Cron, "TZ=") {
		return nil, errors.New("spec.schedule.cron must not contain a time zone: set spec.schedule.timeZone")
	}
	parsed, err := cron.ParseStandard(spec.Cron)
	if err != nil {
		return nil, fmt.Errorf("spec.schedule.cron %q is invalid: %w", spec.Cron, err)
	}
	fields, hasFields := parsed.(*cron.SpecSchedule)
	if !hasFields {
		return nil, fmt.Errorf("spec.schedule.cron %q is invalid: @every has no fixed start time", spec.Cron)
	}
	fields.Location = time.UTC
	if fields.Next(time.Unix(0, 0)).IsZero() {
		return nil, fmt.Errorf("spec.schedule.cron %q matches no date", spec.Cron)
	}
	duration, err := time.ParseDuration(spec.Duration)
	if err != nil || duration < time.Second {
		return nil, fmt.Errorf("spec.schedule.duration %q is not a duration of at least 1s, such as 90m or 3h", spec.Duration)
	}
	location, err := time.LoadLocation(spec.TimeZone)
	if err != nil || location == time.Local {
		return nil, fmt.Errorf("spec.schedule.timeZone %q is not an IANA time zone, such as Europe/Berlin", spec.TimeZone)
	}
	return &schedule{cron: fields, duration: duration, location: location}, nil
}

func (s *schedule) getOffset(instant time.Time) time.Duration {
	_, seconds := instant.In(s.location).Zone()
	return time.Duration(seconds) * time.Second
}

// toInstant returns the first instant at which the clock shows wallClock or later: the first occurrence
// of a repeated time, and the end of the gap for a skipped time.
func (s *schedule) toInstant(wallClock time.Time) time.Time {
	offsetBefore := s.getOffset(wallClock.Add(-24 * time.Hour))
	for _, offset := range [...]time.Duration{offsetBefore, s.getOffset(wallClock.Add(24 * time.Hour))} {
		if instant := wallClock.Add(-offset); s.getOffset(instant) == offset {
			return instant
		}
	}
	gapEnd, _ := wallClock.Add(-offsetBefore).In(s.location).ZoneBounds()
	return gapEnd.UTC()
}

// findNextStart returns the first start of a period that is later than after, or zero if there is none in five years.
func (s *schedule) findNextStart(after time.Time) time.Time {
	for wallClock := s.cron.Next(after.UTC().Add(s.getOffset(after))); !wallClock.IsZero(); wallClock = s.cron.Next(wallClock) {
		if start := s.toInstant(wallClock); start.After(after) {
			return start
		}
	}
	return time.Time{}
}

// findPeriodEnd returns the end of a period that contains instant, or zero if none does.
// It prefers a recent period, so that merging overlapping periods takes few steps.
func (s *schedule) findPeriodEnd(instant time.Time) time.Time {
	for lookback := min(time.Minute, s.duration); ; lookback += min(lookback, s.duration-lookback) {
		if start := s.findNextStart(instant.Add(-lookback)); !start.IsZero() && !start.After(instant) {
			return start.Add(s.duration)
		}
		if lookback == s.duration {
			return time.Time{}
		}
	}
}

// findActiveEnd returns the end of the overlapping periods that contain instant, or zero if none does.
// If isFinal is false, the search stopped at maxMergedPeriods and the schedule is active at least until end.
func (s *schedule) findActiveEnd(instant time.Time) (end time.Time, isFinal bool) {
	for range maxMergedPeriods {
		if instant = s.findPeriodEnd(instant); instant.IsZero() {
			return end, true
		}
		end = instant
	}
	return end, false
}
