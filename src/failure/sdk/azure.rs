//! The errors of the Azure SDK.

use typespec::error::{Error, ErrorKind};

use super::parts;
use crate::failure::{
    Class, Failure,
    chain::{Link, by_its_words, unanswered},
};

pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    let error: &Error = link.downcast_ref()?;
    Some(match error.kind() {
        ErrorKind::HttpResponse { status, raw_response: Some(reply), .. } => {
            let headers =
                parts::headers(reply.headers().iter().map(|(name, value)| (name.as_str(), value.as_str())));
            Failure::from_reply(parts::status((*status).into()), &headers, &**reply.body())
        }
        ErrorKind::HttpResponse { status, error_code, .. } => {
            // For a body that it could not read, the SDK gives the status as the code.
            let code = error_code.as_deref().filter(|code| code.parse::<u16>().is_err());
            let status = parts::status((*status).into());
            Failure::from_coded_reply(status, &Default::default(), error.to_string().as_bytes(), code)
        }
        ErrorKind::Connection => unanswered(link).without_effect(),
        ErrorKind::Io => unanswered(link),
        // Without a token the call was never sent. A token service that is down says nothing of the credentials.
        ErrorKind::Credential => match by_its_words(link).without_effect() {
            failure if matches!(failure.class(), Class::Transient | Class::Throttled) => failure,
            failure => failure.with_class(Class::Auth),
        },
        _ => return None,
    })
}
