//! What can happen on a node, and how a seed turns into a list of it.

use std::time::Duration;

use super::names::{CONTENTS, Content, LOGINS, Login, Name, REPOSITORIES, Repository};

#[derive(Clone)]
pub struct History {
    pub setup: Setup,
    /// Pods that a stock kubelet started before we were installed.
    pub earlier_pods: Vec<PodPlan>,
    pub steps: Vec<Step>,
    pub crash_at_write: Option<u64>,
    /// Decides delays and faults while the history plays.
    pub dice: Dice,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub is_crio: bool,
    pub kubelet_minor: u32,
    pub has_api: bool,
    pub recheck_restarts: bool,
    pub always_verify: bool,
}

/// Pods are counted among those that exist, wrapping around, so that any step can be left out.
#[derive(Clone, Debug)]
pub enum Step {
    NewPod(PodPlan, Manner),
    Start(usize, Manner),
    /// Lets the node calm down, and requires the pod to start if it has a right to.
    Insist(usize),
    InsistOnNew(PodPlan),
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
    SideLoad(Repository, Content),
    RemoveImage(Content),
    RemoveBehindOurBack(Content),
    Revoke(Revocation),
    Wait(Duration),
    JumpClockByHours(i64),
    /// Calls fail and dawdle, and the disk lags.
    Flaky(bool),
    DiskIsWritable(bool),
    CrashAfterWrites(u64),
    Crash,
    Restart {
        down: Duration,
        clock_jump_hours: i64,
        reboots: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct PodPlan {
    pub kind: PodKind,
    pub logins: Vec<&'static str>,
    pub image: Name,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodKind {
    #[default]
    Tenant,
    System,
    Static,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Policy {
    #[default]
    IfNotPresent,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug)]
pub enum Manner {
    ToTheEnd,
    /// The next steps overlap it.
    InBackground,
    CancelledAfter(Duration),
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

impl History {
    pub fn random(seed: u64, length: usize) -> Self {
        let mut dice = Dice(seed);
        let setup = Setup {
            is_crio: dice.one_in(2),
            kubelet_minor: dice.pick(&[25, 31, 34, 34]),
            has_api: dice.one_in(3),
            recheck_restarts: dice.one_in(4),
            always_verify: dice.one_in(6),
        };
        // Some histories keep to one repository, where more steps bear on each other.
        let repositories = dice.pick(&[&REPOSITORIES[..1], &REPOSITORIES[2..], &REPOSITORIES]);
        let mut author = Author { dice, repositories };
        let earlier_pods = (0..author.dice.pick(&[0, 0, 2])).map(|_| author.pod()).collect();
        let image = Name::Tag(author.dice.pick(repositories));
        let owner = PodPlan { logins: vec![LOGINS[0]], image, ..PodPlan::default() };
        let mut steps = Vec::from_iter((0..length).map(|_| author.step()));
        steps.insert(author.dice.below(3) as usize, Step::NewPod(owner, author.manner()));
        steps.extend([Step::Steal, Step::Insist(0), Step::Registry(Health::Up), Step::Insist(1)]);
        Self { setup, earlier_pods, steps, crash_at_write: None, dice: author.dice }
    }
}

struct Author {
    dice: Dice,
    repositories: &'static [Repository],
}

impl Author {
    fn step(&mut self) -> Step {
        const HOUR: u64 = 3600;
        let (repository, content) = (self.dice.pick(self.repositories), self.content(None));
        let (pod, login) = (self.dice.below(60) as usize, self.dice.pick(&LOGINS));
        let jump = self.dice.pick(&[-25, -2, 2, 25]);
        match self.dice.below(100) {
            0..19 => Step::NewPod(self.pod(), self.manner()),
            19..22 => Step::InsistOnNew(self.pod()),
            22..30 => Step::Start(pod, self.manner()),
            30..33 => Step::Insist(pod),
            33..38 => Step::InsistOnNew(self.pod()),
            38..42 => Step::DeletePod(pod),
            42..45 => Step::Steal,
            45..47 => Step::RestartKubelet,
            47..51 => Step::Push(repository, content),
            51 => Step::Prune(repository),
            52..57 => {
                let logins = [None, Some(login), Some(LOGINS[0])];
                Step::ToggleAccess(self.dice.pick(&logins), repository)
            }
            57..60 => {
                Step::Registry(self.dice.pick(&[Health::Down, Health::Down, Health::Hanging]))
            }
            60..63 => Step::Registry(Health::Up),
            63 => Step::ApiIsUp(self.dice.one_in(2)),
            64..66 => Step::SideLoad(repository, content),
            66..69 => Step::RemoveImage(self.content(Some(repository))),
            69 => Step::RemoveBehindOurBack(self.content(Some(repository))),
            70..73 => Step::Revoke(self.dice.pick(&[
                Revocation::All,
                Revocation::AllAndPreloaded,
                Revocation::Repository(repository),
                Revocation::Image(content),
                Revocation::Login(login),
            ])),
            73..78 => Step::Wait(self.dice.pick(&[300, 2000, 15_000, 70_000].map(millis))),
            78..85 => Step::Wait(seconds(self.dice.pick(&[2, 25, 25, 25, 9 * 24]) * HOUR)),
            85..87 => Step::JumpClockByHours(jump),
            87..90 => Step::Flaky(!self.dice.one_in(3)),
            90..92 => Step::DiskIsWritable(self.dice.one_in(3)),
            92..95 => Step::CrashAfterWrites(self.dice.below(8)),
            95..97 => Step::Crash,
            _ => Step::Restart {
                down: self.dice.pick(&[0, 20, 90].map(seconds)),
                clock_jump_hours: self.dice.pick(&[0, 0, jump]),
                reboots: self.dice.one_in(3),
            },
        }
    }

    fn pod(&mut self) -> PodPlan {
        use Policy::*;
        let repository = self.dice.pick(self.repositories);
        let content = self.content(Some(repository));
        let kind = self.dice.pick(&[PodKind::System, PodKind::Static]);
        let kind = if self.dice.one_in(8) { kind } else { PodKind::Tenant };
        let [ann, bob, eve] = LOGINS;
        let choices = [&[][..], &[], &[ann], &[ann], &[ann], &[bob], &[eve], &[eve, ann]];
        let logins = self.dice.pick(&choices);
        PodPlan {
            kind,
            logins: if kind == PodKind::Static { Vec::new() } else { logins.to_vec() },
            image: match self.dice.below(8) {
                0 => Name::Id(content),
                1 => Name::Digest(repository, content),
                _ => Name::Tag(repository),
            },
            policy: if self.dice.one_in(3) {
                self.dice.pick(&[Always, Never])
            } else {
                IfNotPresent
            },
        }
    }

    fn manner(&mut self) -> Manner {
        match self.dice.below(6) {
            0 => Manner::CancelledAfter(millis(self.dice.below(1500))),
            1 | 2 => Manner::InBackground,
            _ => Manner::ToTheEnd,
        }
    }

    /// Mostly the image that `near` starts out with.
    fn content(&mut self, near: Option<Repository>) -> Content {
        let any = self.dice.below(CONTENTS.into()) as usize;
        let first = REPOSITORIES.iter().position(|repository| Some(*repository) == near);
        Content(first.filter(|_| !self.dice.one_in(3)).unwrap_or(any) as u8)
    }
}

/// SplitMix64. It is ours so that no dependency's update changes what a seed means.
#[derive(Clone, Copy, Default)]
pub struct Dice(u64);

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
