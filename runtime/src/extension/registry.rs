//! The kernels that this process knows, by the names of their families.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use super::plans::Plans;
use super::{Call, Kernel, View, ViewMut};
use crate::{Error, ErrorKind, Result};

/// [`Kernel::run`] of one op.
pub(super) type Run = Box<dyn Fn(&[View], &mut [ViewMut], &Call) -> Result<()> + Send + Sync>;

/// A [`Kernel`] without its type.
pub(super) struct Family {
    pub name: &'static str,
    /// The type that implements it, and the name of that.
    owner: (TypeId, &'static str),
    pub decode: fn(&[u8]) -> Result<Run>,
    pub plans: Plans,
}

type Families = BTreeMap<&'static str, Arc<Family>>;

/// The families that are part of this build.
fn built_in() -> Vec<Family> {
    #[cfg(feature = "linalg")]
    return crate::each_linalg_family!(entry).into();
    #[cfg(not(feature = "linalg"))]
    Vec::new()
}

fn entry<K: Kernel>() -> Family {
    Family {
        name: K::FAMILY,
        owner: (TypeId::of::<K>(), type_name::<K>()),
        decode: |payload| {
            let op = K::from_payload(payload)?;
            Ok(Box::new(move |operands, results, call| op.run(operands, results, call)))
        },
        plans: Plans::default(),
    }
}

fn families() -> MutexGuard<'static, Families> {
    static FAMILIES: LazyLock<Mutex<Families>> = LazyLock::new(|| {
        Mutex::new(built_in().into_iter().map(|family| (family.name, Arc::new(family))).collect())
    });
    FAMILIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets artifacts that need the family `K` be loaded, for the rest of the process. Registering it
/// again does nothing. It is an error if its name has no version, or belongs to another type.
pub fn register_kernel<K: Kernel>() -> Result<()> {
    family_of::<K>().map(drop)
}

/// The family `K`, which is registered if need be.
pub(super) fn family_of<K: Kernel>() -> Result<Arc<Family>> {
    let name = K::FAMILY;
    let refuse = |why: String| Err(Error::new(ErrorKind::Extension, why));
    if without_version(name).is_none() {
        return refuse(format!("the family name `{name}` must end in a version, such as `.v1`"));
    }
    let family = Arc::clone(families().entry(name).or_insert_with(|| Arc::new(entry::<K>())));
    if family.owner.0 != TypeId::of::<K>() {
        let (first, second) = (family.owner.1, type_name::<K>());
        return refuse(format!("the types {first} and {second} both claim the family {name}"));
    }
    Ok(family)
}

/// The registered family called `name`.
pub(super) fn family(name: &str) -> Result<Arc<Family>> {
    let families = families();
    families.get(name).cloned().ok_or_else(|| unregistered(name, families.keys().copied()))
}

/// The error for a family that is not among the `known` ones.
pub fn unregistered<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let stem = without_version(name).unwrap_or(name);
    let others: Vec<_> = known.filter(|known| without_version(known) == Some(stem)).collect();
    let hint = if !others.is_empty() {
        format!("; there is only {}", others.join(" and "))
    } else if name.starts_with("tfc.linalg.") {
        "; it may need the `linalg` feature".to_owned()
    } else {
        String::new()
    };
    let message = format!("the extension family {name} is not registered{hint}");
    Error::new(ErrorKind::Unsupported, message)
}

fn without_version(name: &str) -> Option<&str> {
    let (stem, version) = name.rsplit_once(".v")?;
    let is_number = !version.is_empty() && version.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && !stem.is_empty()).then_some(stem)
}
