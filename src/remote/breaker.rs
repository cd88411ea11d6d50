//! Leaves a remote alone while it keeps failing, so that its callers hear at once and it can recover.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::outbound::{Fault, FaultKind};

/// Between trial calls.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Breaker {
    /// 0 for never.
    threshold: u16,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures: u16,
    last_answer: Option<Instant>,
    /// While paused: when the next trial may go, and what the last failure was.
    paused: Option<(Instant, String)>,
}

impl Breaker {
    pub(super) fn new(threshold: u16) -> Self {
        Self { threshold, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.state().paused.is_some()
    }

    pub(super) fn admit(&self, now: Instant) -> Result<(), Fault> {
        match &mut self.state().paused {
            Some((until, last)) if now < *until => Err(Fault::new(
                FaultKind::Unavailable,
                format!("keeps failing, so calls to it are paused. At the last it {last}"),
            )),
            Some((until, _)) => {
                *until = now + PAUSE;
                Ok(())
            }
            None => Ok(()),
        }
    }

    pub(super) fn answered(&self, now: Instant) {
        *self.state() = State { failures: 0, last_answer: Some(now), paused: None };
    }

    /// A failure counts only if nothing was answered while the call ran. So slow calls of one caller, or for one table,
    /// do not shut out the others.
    pub(super) fn failed(&self, began: Instant, now: Instant, fault: &Fault) {
        let mut state = self.state();
        if self.threshold > 0 && state.last_answer.is_none_or(|answer| answer <= began) {
            state.failures = state.failures.saturating_add(1);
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
    fn it_pauses_after_failures_tries_one_call_a_second_and_resumes_on_an_answer() {
        let (breaker, start, fault) = (Breaker::new(2), Instant::now(), Fault::new(FaultKind::Broken, "broke"));
        let at = |millis| start + Duration::from_millis(millis);
        breaker.answered(at(5));
        for began in [0, 0, 10] {
            breaker.failed(at(began), at(20), &fault);
        }
        assert!(breaker.admit(at(20)).is_ok());
        breaker.failed(at(20), at(30), &fault);
        assert_eq!(
            [30, 1029, 1030, 1031, 2030].map(|time| breaker.admit(at(time)).is_ok()),
            [false, false, true, false, true]
        );
        breaker.answered(at(2031));
        assert!(breaker.admit(at(2032)).is_ok() && !breaker.is_paused());
    }
}
