//! Marks a process and all its descendants, also those that clear their environment. Linux only.
//!
//! The mark is the soft limit on file locks. Linux does not enforce that limit, but a child inherits
//! it, and anybody can read it.

use sha2::{Digest, Sha256};

/// The low bits of a mark name a member of a family, and the bits above them name the family.
const MEMBER_BITS: u32 = 20;
const FAMILY_BITS: u32 = 42;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessMark {
    family: u64,
    /// `None` stands for every member.
    member: Option<u64>,
}

impl ProcessMark {
    pub fn new(family: &str, member: Option<&str>) -> Self {
        Self {
            // The highest bit keeps a mark apart from a limit that a person would set.
            family: hash(family, FAMILY_BITS) | 1 << FAMILY_BITS,
            member: member.map(|member| hash(member, MEMBER_BITS)),
        }
    }

    /// Marks this process, and so each one that it starts from now on. A hard limit can prevent that.
    pub fn apply(self) {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Resource, getrlimit, setrlimit};
            let mut limit = getrlimit(Resource::Locks);
            limit.current = Some(self.family << MEMBER_BITS | self.member.unwrap_or(0));
            _ = setrlimit(Resource::Locks, limit);
        }
    }

    /// What the process's limit says. Other systems have no such file.
    pub fn of_process(pid: u32) -> Option<Self> {
        let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
        let (_, after) = limits.split_once("Max file locks")?;
        let limit: u64 = after.split_whitespace().next()?.parse().ok()?;
        Some(Self {
            family: limit >> MEMBER_BITS,
            member: Some(limit % (1 << MEMBER_BITS)),
        })
    }

    pub fn includes(self, other: Self) -> bool {
        self.family == other.family && (self.member.is_none() || self.member == other.member)
    }
}

/// The hash must be the same in every build, because runs outlive an upgrade.
fn hash(name: &str, bits: u32) -> u64 {
    let digest = Sha256::digest(name);
    let start = digest.first_chunk().copied().unwrap_or_default();
    u64::from_be_bytes(start) >> (u64::BITS - bits)
}
