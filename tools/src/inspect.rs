//! `tfc inspect`: describes an artifact or lists the tensors of a data file, and runs nothing.

use serde_json::json;
use tfc::file::TensorInfo;
use tfc::{Artifact, Result, npy, npz};

use crate::args::InspectArgs;
use crate::output::{extension, print};
use crate::source::refuse;

pub fn inspect(InspectArgs { file, json }: &InspectArgs) -> Result<()> {
    let tensors = match extension(file).as_str() {
        "tfcx" if *json => return print(Artifact::read(file)?.to_json()),
        "tfcx" => return print(Artifact::read(file)?),
        "npy" => vec![npy::inspect(file)?],
        "npz" => npz::inspect(file)?,
        _ => return Err(refuse(file, "only a .tfcx, .npy or .npz file can be inspected")),
    };
    print(if *json { to_json(&tensors) } else { table(&tensors) })
}

fn to_json(tensors: &[TensorInfo]) -> String {
    let entry = |tensor: &TensorInfo| {
        let (name, dtype, shape) = (tensor.name(), tensor.dtype().to_string(), tensor.shape());
        json!({"name": name, "dtype": dtype, "shape": shape, "bytes": tensor.bytes()})
    };
    json!({"tensors": tensors.iter().map(entry).collect::<Vec<_>>()}).to_string()
}

fn table(tensors: &[TensorInfo]) -> String {
    let row = |tensor: &TensorInfo| {
        let ty = format!("{}{:?}", tensor.dtype(), tensor.shape());
        [tensor.name().to_owned(), ty, tensor.bytes().to_string()]
    };
    let titles = ["name", "type", "bytes"].map(String::from);
    let rows: Vec<_> = [titles].into_iter().chain(tensors.iter().map(row)).collect();
    // A wider column would be padding for the sake of one odd name.
    const MAX_WIDTH: usize = 100;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [names, types, sizes] = [0, 1, 2].map(|column| width(column).unwrap_or(0).min(MAX_WIDTH));
    let line =
        |[name, ty, bytes]: &[String; 3]| format!("{name:names$}  {ty:types$}  {bytes:>sizes$}\n");
    rows.iter().map(line).collect()
}
