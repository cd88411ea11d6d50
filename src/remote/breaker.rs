//! Leaves a remote alone while it keeps failing, so that its callers hear at once and it can recover.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::outbound::{Fault, FaultKind};
use crate::protocol::{Name, Namespace};
use crate::store::locked;

/// Between trial calls.
const PAUSE: Duration = Duration::from_secs(1);
/// Until this many tables have failed, only they are paused. A caller who loops on a broken one shuts out nobody else.
const TABLES_FOR_ALL: usize = 32;

/// The table or namespace that a call is about.
pub(super) type Subject = (Namespace, Option<Name>);

pub(super) struct Breaker {
    /// 0 for never.
    threshold: u16,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: u16,
    failing: HashSet<Subject>,
    last_answer: Option<Instant>,
    /// While paused: when the next trial may go, and what the last failure was.
    paused: Option<(Instant, String)>,
}

impl Breaker {
    pub(super) fn new(threshold: u16) -> Self {
        Self { threshold, state: Mutex::default() }
    }

    pub(super) fn is_paused(&self) -> bool {
        locked(&self.state).paused.is_some()
    }

    pub(super) fn admit(&self, subject: &Subject, now: Instant) -> Result<(), Fault> {
        let State { paused: Some((until, last)), failing, .. } = &mut *locked(&self.state) else { return Ok(()) };
        if failing.len() < TABLES_FOR_ALL && !failing.contains(subject) {
            return Ok(());
        }
        if now < *until {
            return Err(Fault::new(
                FaultKind::Unavailable,
                format!("keeps failing, so calls to it are paused. At the last it {last}"),
            ));
        }
        *until = now + PAUSE;
        Ok(())
    }

    pub(super) fn answered(&self, now: Instant) {
        let state = &mut *locked(&self.state);
        (state.failures, state.last_answer, state.paused) = (0, Some(now), None);
        state.failing.clear();
    }

    /// A failure counts only if nothing was answered while the call ran, since a remote that answers is not down.
    pub(super) fn failed(&self, subject: Subject, began: Instant, now: Instant, fault: &Fault) {
        let state = &mut *locked(&self.state);
        if self.threshold > 0 && state.last_answer.is_none_or(|answer| answer <= began) {
            state.failures = state.failures.saturating_add(1);
            state.failing.extend((state.failing.len() < TABLES_FOR_ALL).then_some(subject));
            if state.failures >= self.threshold {
                state.paused = Some((now + PAUSE, fault.detail.clone()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_pauses_what_fails_tries_one_call_a_second_and_resumes_on_an_answer() {
        let (breaker, start, fault) = (Breaker::new(2), Instant::now(), Fault::new(FaultKind::Broken, "broke"));
        let at = |millis| start + Duration::from_millis(millis);
        let table = |number: usize| (Namespace::default(), Name::new(&number.to_string()).ok());
        let admits = |number, time| breaker.admit(&table(number), at(time)).is_ok();
        breaker.answered(at(5));
        for began in [0, 0, 10] {
            breaker.failed(table(0), at(began), at(20), &fault);
        }
        assert!(admits(0, 20));
        breaker.failed(table(0), at(20), at(30), &fault);
        assert_eq!([30, 1029, 1030, 1031, 2030].map(|time| admits(0, time)), [false, false, true, false, true]);

        assert!(admits(TABLES_FOR_ALL, 2031));
        (1..TABLES_FOR_ALL).for_each(|number| breaker.failed(table(number), at(2031), at(2032), &fault));
        assert!(!admits(TABLES_FOR_ALL, 2033));
        breaker.answered(at(2034));
        assert!(admits(0, 2035) && !breaker.is_paused());
    }
}
