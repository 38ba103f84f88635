//! Guessing the size of a launch, and values for the names that a project sets from outside.

use super::arguments::Call;

/// The blocks of a launch, and the threads in each.
pub struct Geometry {
    pub grid: Vec<String>,
    pub block: Vec<String>,
}

/// A value for a tile's size or the like.
pub fn usual_value(name: &str) -> &'static str {
    let name = name.to_uppercase();
    match &*name {
        "BM" | "BN" => "32",
        "BK" => "8",
        "TM" | "TN" => "4",
        _ if name.ends_with("ITER") || name.starts_with("TILE_SIZE_") => "1",
        _ if name.contains("TYPE") => "f32",
        _ if ["WG", "WORKGROUP", "THREADS"].iter().any(|word| name.contains(word)) => "256",
        _ => "16",
    }
}

/// `names` are those that the header sets. `block` is the source's own, if it fixes one.
pub fn geometry(
    call: &Call,
    names: &[String],
    block: Option<Vec<String>>,
    uses_y: bool,
) -> Geometry {
    let has = |name: &str| names.iter().any(|it| it == name);
    let over = |size: &str, tile: &str| format!("ceil_div({size}, {tile})");
    let sizes = call.sizes();
    let square = names
        .iter()
        .find(|name| ["BLOCKSIZE", "BLOCK_SIZE", "TILE", "TILE_SIZE"].contains(&name.as_str()));
    let is_product = sizes.starts_with(&["m", "n"]);
    let sides = ["block_size_x", "block_size_y"].into_iter().filter(|side| has(side));
    let usual = match square {
        _ if has("block_size_x") => sides.map(str::to_owned).collect(),
        _ if has("BM") && has("BN") => {
            let each: Vec<&str> = ["TM", "TN"].into_iter().filter(|name| has(name)).collect();
            vec![format!(
                "BM * BN / ({})",
                if each.is_empty() { "1".to_owned() } else { each.join(" * ") }
            )]
        }
        Some(side) if is_product && uses_y => vec![side.clone(), side.clone()],
        Some(side) if is_product => vec![format!("{side} * {side}")],
        _ if uses_y && is_product => vec!["16".to_owned(), "16".to_owned()],
        _ => vec!["256".to_owned()],
    };
    let block = block.unwrap_or(usual);
    let grid = match (square, &sizes[..]) {
        _ if is_product && has("BM") && has("BN") => vec![over("n", "BN"), over("m", "BM")],
        (Some(side), _) if is_product => vec![over("m", side), over("n", side)],
        _ if is_product && block.len() > 1 && block[1] != "1" => {
            vec![over("m", &block[0]), over("n", &block[1])]
        }
        _ if is_product => vec![over("m * n", &block[0])],
        (_, ["rows", ..]) => vec!["rows".to_owned()],
        _ => vec![over(sizes[sizes.len() - 1], &block[0])],
    };
    Geometry { grid, block }
}
