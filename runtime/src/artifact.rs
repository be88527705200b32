//! Compiled code as plain data, and its file format, `.tfcx`.
//!
//! | bytes | what, little-endian |
//! |---|---|
//! | 8 | the magic number |
//! | 4 | the format version |
//! | 4 | the CRC-32 of all that follows |
//! | 8 + n | the manifest as JSON, after its length |
//! | 8 + n | the image, likewise |
//! | 8 + n, each | the constants, row-major |

use serde::{Deserialize, Serialize};

use crate::abi::{Entries, Failure, Site};
use crate::cpu::Isa;
use crate::{DType, Error, ErrorKind, Result, Signature, Tensor};

const MAGIC: &[u8; 8] = b"\x89TFCX\r\n\x1a";
const FORMAT_VERSION: u32 = 1;

/// All that the runtime must know of an image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The [`abi::VERSION`](crate::abi::VERSION) that the code was generated for.
    pub abi: u32,
    /// The processor family, as in [`std::env::consts::ARCH`].
    pub arch: String,
    /// The system whose calling convention the code follows, as in [`std::env::consts::OS`].
    pub os: String,
    /// The instructions that the code needs.
    pub isa: Isa,
    /// The inputs and results.
    pub signature: Signature,
    /// Which results may take the memory of which inputs.
    pub sharing: crate::Sharing,
    /// What each positive status means.
    pub failures: Vec<Failure>,
    /// The extension ops that the code runs.
    #[serde(default)]
    pub sites: Vec<Site>,
    /// The exported functions.
    pub entries: Entries,
    /// The scratch memory that each thread needs.
    pub scratch_bytes: usize,
    /// What to call the arena if it cannot be allocated.
    pub arena: String,
}

/// A compiled function that has not been loaded.
pub struct Artifact {
    /// What the image holds and needs.
    pub manifest: Manifest,
    /// Position-independent data and code, with no relocations.
    pub image: Vec<u8>,
    /// The tensors that are part of the program.
    pub constants: Vec<Tensor>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    manifest: Manifest,
    constants: Vec<(DType, Vec<usize>)>,
}

impl Artifact {
    /// The contents of its file.
    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let constants = self.constants.iter().map(|c| (c.dtype(), c.shape().to_vec())).collect();
        let header = serde_json::to_vec(&Header { manifest: self.manifest.clone(), constants })
            .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?;
        let mut body = Vec::new();
        let mut section = |bytes: &[u8]| {
            body.extend((bytes.len() as u64).to_le_bytes());
            body.extend(bytes);
        };
        section(&header);
        section(&self.image);
        for constant in &self.constants {
            section(&constant.to_bytes()?);
        }
        let checksum = crc32fast::hash(&body).to_le_bytes();
        Ok([&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &checksum, &body].concat())
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let refuse = |why: &str| Error::new(ErrorKind::Format, why);
        let damaged = || refuse("the artifact is damaged or cut short");
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| refuse("not a tfc artifact"))?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if version != FORMAT_VERSION {
            return Err(refuse(&format!(
                "the artifact has format version {version}; this runtime reads version {FORMAT_VERSION}"
            )));
        }
        let (checksum, mut rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        if u32::from_le_bytes(*checksum) != crc32fast::hash(rest) {
            return Err(damaged());
        }
        let mut section = || -> Result<&[u8]> {
            let (length, after) = rest.split_first_chunk().ok_or_else(damaged)?;
            let section;
            (section, rest) =
                after.split_at_checked(usize::from_le_bytes(*length)).ok_or_else(damaged)?;
            Ok(section)
        };
        let header: Header = serde_json::from_slice(section()?).map_err(|error| {
            refuse(&format!("the artifact's manifest is not understood: {error}"))
        })?;
        let image = section()?.to_vec();
        let constant =
            |(dtype, shape): &(DType, Vec<usize>)| Tensor::from_bytes(*dtype, shape, section()?);
        let constants = header.constants.iter().map(constant).collect::<Result<_>>()?;
        Ok(Self { manifest: header.manifest, image, constants })
    }
}
