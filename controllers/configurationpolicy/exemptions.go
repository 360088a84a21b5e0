package configurationpolicy

// syncExemptions passes the active exemptions to the evaluation and to prevention, and makes the policy due if they
// have changed. It must precede resumeGatedWrites, which sets hasCheckedGate.
func (p *policy) syncExemptions() {
	current, now := p.gate.Gate(), p.Clock.Now()
	exemptions := current.ExemptionsAt(now)
	changed := !exemptions.Equal(p.exemptions)
	p.exemptions = exemptions
	if p.evaluation != nil {
		p.evaluation.SetExemptions(exemptions)
	}
	if p.prevention != nil {
		p.prevention.SetGate(current, now)
	}
	switch {
	case !changed && p.hasCheckedGate:
	case p.object.Deleting:
		p.schedule.clearRetry()
	case changed && !p.interval().IsNever():
		p.schedule.forced = true
	case p.reporter.HasEndedExemption(exemptions):
		p.schedule.forced = true // Under the interval never, the policy would otherwise stay Compliant.
	}
}
