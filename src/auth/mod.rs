//! Who is calling, and what they may do.

mod authenticator;
mod claims;
mod discovery;
mod grants;
mod issuers;
mod rates;
mod rules;
mod sign_in;
mod throttle;
mod tokens;

pub use authenticator::{Authenticator, IssuedToken};
pub use grants::{Access, Grants, Standing, require_gateway_role};
pub use rates::Rates;
pub use sign_in::{Doorway, Pending, Tokens};
pub use throttle::Throttle;
pub use tokens::SessionKey;
