//! What `cargo metadata` says of a project, and which of the wanted benches it has.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

/// Which benches to build. Empty lists leave the choice to Cargo.
#[derive(Clone)]
pub struct Targets {
    pub benches: Vec<String>,
    pub packages: Vec<String>,
    pub features: Vec<String>,
}

#[derive(Deserialize)]
pub struct Project {
    pub target_directory: PathBuf,
    pub workspace_root: PathBuf,
    pub packages: Vec<Package>,
    /// The ids of the packages that Cargo builds in this folder when none is named.
    workspace_default_members: Vec<String>,
}

#[derive(Deserialize)]
pub struct Package {
    pub id: String,
    pub name: String,
    pub version: String,
    pub manifest_path: PathBuf,
    pub authors: Vec<String>,
    pub targets: Vec<Target>,
    features: BTreeMap<String, Vec<String>>,
    dependencies: Vec<Dependency>,
    /// The description, the licence and so on.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    rename: Option<String>,
}

#[derive(Deserialize)]
pub struct Target {
    pub name: String,
    pub src_path: PathBuf,
    kind: Vec<String>,
}

impl Target {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

impl Targets {
    /// Cargo takes lists with commas or spaces.
    pub(super) fn feature_names(&self) -> impl Iterator<Item = String> {
        let names = self.features.iter().flat_map(|list| list.split([',', ' ']));
        names.filter(|name| !name.is_empty()).map(str::to_owned)
    }
}

impl Project {
    /// The packages of these names or, with no name, those that Cargo builds by default.
    pub fn selected(&self, names: &[String]) -> Vec<&Package> {
        let is_selected = |package: &&Package| match names {
            [] => self.workspace_default_members.contains(&package.id),
            // Cargo also takes `name@version`, and the version may since have changed.
            _ => names.iter().any(|name| name.split('@').next() == Some(&package.name)),
        };
        self.packages.iter().filter(is_selected).collect()
    }

    /// Those of `targets` that this project has, unless it has none of the benches. Cargo refuses a
    /// name that it does not know, and an old revision may lack any of them.
    pub fn narrow(&self, targets: &Targets) -> Option<Targets> {
        let packages = self.selected(&targets.packages);
        let benches = packages.iter().flat_map(|package| &package.targets);
        let mut benches: Vec<String> =
            benches.filter(|target| target.is("bench")).map(|bench| bench.name.clone()).collect();
        benches.retain(|name| targets.benches.is_empty() || targets.benches.contains(name));
        let names = packages.iter().map(|package| package.name.clone());
        let features = targets.feature_names().filter(|name| self.has_feature(&packages, name));
        (!benches.is_empty()).then(|| Targets {
            packages: names.filter(|_| !targets.packages.is_empty()).collect(),
            benches: benches.into_iter().filter(|_| !targets.benches.is_empty()).collect(),
            features: features.collect(),
        })
    }

    /// `name` is `feature`, or `owner/feature` for one of a selected package or its dependency.
    fn has_feature(&self, selected: &[&Package], name: &str) -> bool {
        let Some((owner, feature)) = name.split_once('/') else {
            return selected.iter().any(|package| package.features.contains_key(name));
        };
        let owner = owner.trim_end_matches('?');
        let mut dependencies = selected.iter().flat_map(|package| &package.dependencies);
        let dependency = dependencies.find(|it| it.rename.as_ref().unwrap_or(&it.name) == owner);
        if dependency.is_none() && selected.iter().all(|package| package.name != owner) {
            return false;
        }
        // Only the workspace's own features are listed, so any other is left for Cargo to judge.
        let owner = dependency.map_or(owner, |dependency| &dependency.name);
        let member = self.packages.iter().find(|package| package.name == owner);
        member.is_none_or(|member| member.features.contains_key(feature))
    }
}
