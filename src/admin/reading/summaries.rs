//! What a whole audit log says, in few enough bytes to send.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use crate::admin::views::time;
use crate::audit::{self, Filter, Lookback, Outcome, each_line};
use crate::image::ImageId;
use crate::proto::admin as api;

/// This keeps the daemon small, however many pods a log tells of.
const MAX_USERS: usize = 10_000;

/// `cached` is an image that the filter's name means.
pub fn report(
    log: &Path,
    mut filter: Filter,
    cached: Option<ImageId>,
) -> io::Result<api::ReportReply> {
    if let Some((search, id)) = filter.image.as_mut().zip(cached) {
        search.add_id(&id.to_string());
    }
    audit::report::of(&[log.into()], &filter, &mut |_, _| {})
}

/// The pods that the matching lines let in.
pub fn users(log: &Path, filter: Filter) -> io::Result<api::UsersReply> {
    let mut gaps = report(log, filter.clone(), None)?.coverage.unwrap_or_default().gaps;
    gaps.retain(|gap| gap.cause != "empty");
    let (mut users, mut is_cut_short) = (BTreeMap::new(), false);
    let filter = Filter { outcomes: vec![Outcome::Allowed], ..filter };
    each_line(log, filter, Lookback::ALL, |line| {
        let Some(pod) = line.pod else { return };
        if users.len() == MAX_USERS && !users.contains_key(&pod.uid) {
            is_cut_short = true;
            return;
        }
        let user = users.entry(pod.uid.clone()).or_insert_with(|| api::User {
            namespace: pod.namespace,
            name: pod.name,
            uid: pod.uid,
            ..api::User::default()
        });
        user.source = line.source.or(user.source.take());
        user.last_seen = Some(time(line.time));
    })?;
    Ok(api::UsersReply { users: users.into_values().collect(), is_cut_short, gaps })
}
