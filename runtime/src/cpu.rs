//! What the host processor offers. This is the only module that asks.

use std::env::consts::{ARCH, OS};
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::{DType, Error, ErrorKind, Result};

/// Names the lists of one family's features, and defines `$has`, which looks for one on the host.
macro_rules! features {
    ($arch:literal, $has:ident, $detected:ident, $($list:ident = [$($name:tt),*]),*) => {
        $(const $list: &[&str] = &[$($name),*];)*

        #[cfg(target_arch = $arch)]
        fn $has(feature: &str) -> bool {
            match feature {
                $($($name => std::arch::$detected!($name),)*)*
                _ => false,
            }
        }

        #[cfg(not(target_arch = $arch))]
        fn $has(_: &str) -> bool {
            false
        }
    };
}

// Each level has all that its tiles, Cranelift or LLVM may use beyond the level before.
features! {
    "x86_64", has_x86_64, is_x86_feature_detected,
    X86_64_V2 = ["popcnt", "sse3", "sse4.1", "sse4.2", "ssse3"],
    X86_64_V3 = ["avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"],
    X86_64_V4 = ["avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"]
}
features! { "aarch64", has_aarch64, is_aarch64_feature_detected, AARCH64 = ["neon"] }

/// A feature that this runtime does not know counts as missing.
fn host_has(feature: &str) -> bool {
    has_x86_64(feature) || has_aarch64(feature)
}

/// Refuses code for another processor family or system, or code that needs a missing feature.
pub fn check_host<'a>(arch: &str, os: &str, features: impl Iterator<Item = &'a str>) -> Result<()> {
    let refuse = |why: String| Err(Error::new(ErrorKind::Unsupported, why));
    if (arch, os) != (ARCH, OS) {
        return refuse(format!("the code is for {arch}-{os}, but this machine is {ARCH}-{OS}"));
    }
    match features.filter(|feature| !host_has(feature)).collect::<Vec<_>>().join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => refuse(format!("the code needs features that this processor lacks: {missing}")),
    }
}

/// A level of vector instructions. It selects the register tiles, and bounds what generated code
/// may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    /// Tiles in plain Rust. Generated code needs x86-64-v2, or any processor of another family.
    Portable,
    /// x86-64-v3: 16 registers of 256 bits, and fused multiply-add.
    Avx2,
    /// x86-64-v4: 32 registers of 512 bits.
    Avx512,
    /// AArch64: 32 registers of 128 bits.
    Neon,
}

impl Isa {
    /// Every level, each before those that are better where both are available.
    pub const ALL: [Self; 4] = [Self::Portable, Self::Avx2, Self::Avx512, Self::Neon];

    /// What code of this level needs of a processor of the family `arch`, under Rust's names.
    pub fn features(self, arch: &str) -> impl Iterator<Item = &'static str> + use<> {
        let lists: &[&[&str]] = match (self, arch) {
            (Self::Portable, "x86_64") => &[X86_64_V2],
            (Self::Avx2, _) => &[X86_64_V2, X86_64_V3],
            (Self::Avx512, _) => &[X86_64_V2, X86_64_V3, X86_64_V4],
            (Self::Portable, "aarch64") | (Self::Neon, _) => &[AARCH64],
            (Self::Portable, _) => &[],
        };
        lists.iter().copied().flatten().copied()
    }

    /// Whether the host can run code of this level.
    pub fn is_available(self) -> bool {
        self.features(ARCH).all(host_has)
    }

    /// The elements of `dtype` in one register of a tile.
    pub const fn lanes(self, dtype: DType) -> usize {
        let bytes = match self {
            Self::Portable | Self::Neon => 16,
            Self::Avx2 => 32,
            Self::Avx512 => 64,
        };
        bytes / dtype.size()
    }

    /// The number of vector registers.
    pub const fn registers(self) -> usize {
        match self {
            Self::Portable | Self::Avx2 => 16,
            Self::Avx512 | Self::Neon => 32,
        }
    }

    /// Whether a multiply-add that rounds once is an instruction.
    pub const fn has_fma(self) -> bool {
        !matches!(self, Self::Portable)
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Portable => "portable",
            Self::Avx2 => "AVX2",
            Self::Avx512 => "AVX-512",
            Self::Neon => "NEON",
        })
    }
}

/// The host processor.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The best level that it has.
    pub isa: Isa,
    /// Bytes of level-1 data cache per core.
    pub l1_bytes: usize,
    /// Bytes of level-2 cache per core.
    pub l2_bytes: usize,
    /// Each core's share of the last cache, which is the level-2 cache if there is no other.
    pub l3_bytes: usize,
    /// The cores that this process may use.
    pub cores: usize,
}

impl Cpu {
    /// Describes the host. Where the system does not tell its cache sizes, common ones stand in.
    pub fn host() -> Self {
        static HOST: OnceLock<Cpu> = OnceLock::new();
        *HOST.get_or_init(|| {
            let l2_bytes = data_cache(2).map_or(512 << 10, |cache| cache.bytes);
            let l3_share = data_cache(3).map_or(0, |cache| cache.bytes / cache.sharers);
            Self {
                isa: Isa::ALL.into_iter().rfind(|isa| isa.is_available()).unwrap_or(Isa::Portable),
                l1_bytes: data_cache(1).map_or(32 << 10, |cache| cache.bytes),
                l2_bytes,
                l3_bytes: l3_share.max(l2_bytes),
                cores: std::thread::available_parallelism().map_or(1, usize::from),
            }
        })
    }
}

/// The cores of the whole machine, whichever of them this process may use, if the system tells.
pub fn online_cores() -> Option<usize> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse::<usize>().ok()?..=last.parse().ok()?).count())
    };
    std::fs::read_to_string("/sys/devices/system/cpu/online")
        .ok()?
        .trim()
        .split(',')
        .map(count)
        .sum()
}

struct Cache {
    bytes: usize,
    /// The cores that use it.
    sharers: usize,
}

fn data_cache(level: usize) -> Option<Cache> {
    (0..4).find_map(|index| {
        let folder = format!("/sys/devices/system/cpu/cpu0/cache/index{index}");
        let read = |name| std::fs::read_to_string(format!("{folder}/{name}")).ok();
        if read("level")?.trim().parse() != Ok(level) || read("type")?.trim() == "Instruction" {
            return None;
        }
        let kib: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        let mask = read("shared_cpu_map").unwrap_or_default();
        let sharers: u32 = mask.chars().filter_map(|c| c.to_digit(16)).map(u32::count_ones).sum();
        (kib > 0).then_some(Cache { bytes: kib << 10, sharers: sharers.max(1) as usize })
    })
}
