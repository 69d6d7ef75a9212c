//! What can happen on a node.

use std::time::Duration;

use jiff::SignedDuration;

pub use super::fakes::image_manager::PullPolicy as Policy;
use super::names::{Content, Login, Name, Repository};

#[derive(Clone, Default)]
pub struct History {
    pub setup: Setup,
    /// What happened before we were installed, under a stock kubelet.
    pub earlier: Vec<Step>,
    pub steps: Vec<Step>,
    pub crash_at_write: Option<u64>,
    /// It is played a second time, without the neighbour.
    pub compares_verdicts: bool,
    /// Decides delays and faults while the history plays.
    pub dice: Dice,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub is_crio: bool,
    /// containerd's `discard_unpacked_layers`.
    pub discards_layers: bool,
    pub kubelet_minor: u32,
    pub has_api: bool,
    pub recheck_restarts: bool,
    pub always_verify: bool,
    /// The runtime pulls through a mirror that ignores credentials.
    pub has_mirror: bool,
    /// `verify: direct` is written for each host, and not at the top level.
    pub verifies_by_host: bool,
    pub first_settings: Settings,
}

/// Those that a history changes, and only ever to stricter ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub only_audits: bool,
    pub verifies_directly: bool,
}

/// Pods are counted among those that exist, wrapping around, so that any step can be left out.
#[derive(Clone, Debug)]
pub enum Step {
    NewPod(PodPlan, Manner),
    Start(usize, Manner),
    /// Lets the node calm down, and requires the pod to start if it has a right to.
    Insist(usize),
    InsistOnNew(PodPlan),
    /// Notes what the pod gets to run in a few tries, whatever else is under way.
    Judge(usize),
    JudgeNew(PodPlan),
    DeletePod(usize),
    /// A pod with no credentials goes straight to CreateContainer, for every image.
    Steal,
    RestartKubelet,
    Push(Repository, Content),
    /// The registry drops the manifests that have lost their tag.
    Prune(Repository),
    ToggleAccess(Login, Repository),
    Registry(Health),
    ApiIsUp(bool),
    Import(Repository, Content),
    /// Root pulls on the runtime's own socket.
    PrePull(Repository),
    /// Only first among the earlier steps: the image came with the machine image.
    Bake(Repository),
    /// Root pulls the image into another of containerd's namespaces, or removes it there.
    ToggleElsewhere(Content),
    /// The next download from an honest registry fails after this many of its six stages.
    CutDownload(usize),
    CollectGarbage,
    RemoveImage(Content),
    RemoveBehindOurBack(Content),
    Revoke(Revocation),
    /// These two edit the configuration, which takes effect at the next reload or start.
    WriteEnforce,
    WriteVerifyDirect,
    Reload,
    Wait(Duration),
    JumpClock(SignedDuration),
    /// Calls fail and dawdle, and the disk lags.
    Flaky(bool),
    DiskIsWritable(bool),
    CrashAfterWrites(u64),
    Crash,
    /// A crash, after which the state folder is gone.
    LoseState,
    Restart {
        down: Duration,
        clock_jump: SignedDuration,
        reboots: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct PodPlan {
    pub kind: PodKind,
    pub logins: Vec<&'static str>,
    pub image: Name,
    pub policy: Policy,
    /// In a namespace that no other tenant has.
    pub is_neighbours: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodKind {
    #[default]
    Tenant,
    System,
    Static,
}

#[derive(Clone, Copy, Debug)]
pub enum Manner {
    ToTheEnd,
    /// The next steps overlap it.
    InBackground,
    CancelledAfter(Duration),
    NotAtAll,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Up,
    Down,
    Hanging,
}

#[derive(Clone, Copy, Debug)]
pub enum Revocation {
    All,
    AllAndPreloaded,
    Repository(Repository),
    Image(Content),
    Login(&'static str),
}

/// SplitMix64. It is ours so that no dependency's update changes what a seed means.
#[derive(Clone, Copy, Default)]
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % limit
    }

    pub fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
