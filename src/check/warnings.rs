//! What works, and yet should not stay as it is.

use super::report::{Grade, Stage, Step, Topic, Warning};
use crate::remote::{Privilege, Remote};
use crate::settings::Flow;

pub(super) fn of(remote: &Remote, steps: &[Step]) -> Vec<Warning> {
    let warning = |topic, detail: String, fix: &str| Warning { topic, detail, fix: fix.to_owned() };
    let (settings, mut warnings) = (remote.settings(), Vec::new());

    let secrets = settings.static_secrets();
    if !secrets.is_empty() {
        let fix =
            "Where the remote takes it, use token-exchange with the subject gateway or workload, or a role at AWS";
        warnings.push(warning(
            Topic::StaticSecret,
            format!("Whoever learns {} can use it until it is replaced", secrets.join(" or ")),
            fix,
        ));
    }
    if settings.logins().any(|login| login.flow != Flow::None && !login.acts_as_caller()) {
        let detail =
            "The remote sees the gateway and not its users, so its own policies and log cannot tell them apart";
        let fix = "Use a login with the subject caller, or keep the same rules as grants at the gateway";
        warnings.push(warning(Topic::ServiceLogin, detail.to_owned(), fix));
    }
    let credentials_for = |login: &str| {
        let step = steps.iter().find(|step| step.step == Stage::Credentials && step.login.as_deref() == Some(login));
        step.map(|step| step.result)
    };
    if credentials_for("writer") <= Some(Grade::Ok)
        && remote.relays()
        && !remote.may_relay_credentials(Privilege::Reader)
    {
        let detail = "Readers get no credentials, because those of the writer login could write; only S3 requests can be signed for them";
        let fix = "Add a reader login that may only read, or add `storage` to its settings at the gateway";
        warnings.push(warning(Topic::ReaderCredentials, detail.to_owned(), fix));
    } else if credentials_for("writer") == Some(Grade::Ok) && credentials_for("reader") > Some(Grade::Ok) {
        let detail = "Readers get no credentials, although writers do";
        warnings.push(warning(
            Topic::ReaderCredentials,
            detail.to_owned(),
            "Let the reader login read the tables' data at the remote",
        ));
    }
    if let Some(date) = settings.review_by.filter(|_| settings.is_review_overdue()) {
        let fix =
            format!("Review it with {}, and set a new review-by", settings.contact.as_deref().unwrap_or("its owner"));
        warnings.push(warning(Topic::Review, format!("Its review was due on {date}"), &fix));
    }
    warnings
}
