//! Each side is built from its own sources, by its own settings.

use crate::project::{BRIEF, Project};

const DOUBLED_BY_A_FLAG: &str = "if cfg!(doubled) { 2 } else { 1 }";
const FLAG: &str = "[build]\nrustflags = ['--cfg', 'doubled', '-Aunexpected_cfgs']";

#[test]
fn the_gate_passes_the_same_work_fails_more_and_leaves_the_checkout_alone() {
    let project = Project::new();
    project.sh("cargo generate-lockfile").commit().gate("").assert_work_grew(1.0);
    project.sh(r#"test -z "$(git status --porcelain)$(find ../../cache -type l)""#);
    project.work("2").gate("").assert_work_grew(2.0);
}

#[test]
fn a_shared_build_dir_does_not_make_one_binary_of_both_sides() {
    let mut project = Project::new();
    project.variables.push(("CARGO_BUILD_BUILD_DIR", project.path("../../build")));
    project.commit().work("2").gate("").assert_work_grew(2.0);
}

#[test]
fn one_binary_for_both_sides_is_refused() {
    // Cargo takes braces in a build folder for a template, so the user's own folder stays in force.
    let mut project = Project::new();
    project.variables.push(("CARGO_TARGET_DIR", project.path("../../{target}")));
    project.write("../.cargo/config.toml", "build.build-dir = 'build'");
    project.commit().work("2").gate("").assert_exits(4, "would be compared with itself");
}

#[test]
fn two_checkouts_may_share_a_target_folder() {
    let mut project = Project::new();
    project.variables.push(("CARGO_TARGET_DIR", project.path("../../target")));
    // The other checkout's files are older than the first build, so Cargo would call that fresh.
    project.commit().sh("git clone -q . ../other && echo 2 >../other/benches/work.rs");
    project.gate("").assert_work_grew(1.0);
    let gate = format!("cd ../other; kernelmark compare --rev main {BRIEF} --fail-slower 50%");
    project.run(&gate).assert_work_grew(2.0);
}

#[test]
fn an_old_build_that_reads_a_changed_file_of_the_working_tree_is_refused() {
    let project = Project::new();
    let dependency = format!("[dependencies]\ninner.path = '{}'", project.path("inner").display());
    project.library("inner", r#"include!("work.rs")"#, "").write("inner/src/work.rs", "1");
    project.manifest_with(&dependency).work("inner::WORK").commit();
    project.gate("").assert_work_grew(1.0);
    project.write("inner/src/work.rs", "2");
    project.gate("").assert_exits(4, "inner/src/work.rs, which has changed");
}

#[test]
fn a_feature_that_the_revision_lacks_is_left_out_of_its_build() {
    let project = Project::new();
    project.work(r#"(1 + cfg!(feature = "old") as u32) << cfg!(feature = "new") as u32"#);
    project.manifest_with("[features]\nold = []").commit();
    project.manifest_with("[features]\nold = []\nnew = []\nother = []");
    let ending = project.gate("--features 'old, new' --features app/other");
    ending.assert_work_grew(2.0);
    ending.assert_exits(1, "has no feature `new`");
}

#[test]
fn the_wrapper_in_cargos_configuration_is_used_for_both_builds() {
    let project = Project::new();
    project.write("wrap", "#!/bin/sh\nexec \"$@\" --cfg wrapped\n").sh("chmod +x wrap");
    project.write(".cargo/config.toml", "build.rustc-wrapper = './wrap'");
    project.work("const { assert!(cfg!(wrapped)); 1 }").commit().gate("").assert_work_grew(1.0);
}

#[test]
fn the_revision_is_not_built_with_the_working_trees_settings() {
    let project = Project::new();
    project.work(DOUBLED_BY_A_FLAG).commit().write(".cargo/config.toml", FLAG);
    project.gate("").assert_work_grew(2.0);
}

#[test]
fn nor_is_it_when_the_cache_is_inside_the_repository() {
    let mut project = Project::new();
    project.variables.push(("KERNELMARK_CACHE", project.path("target/cache")));
    project.work(DOUBLED_BY_A_FLAG).commit().write(".cargo/config.toml", FLAG);
    project.gate("").assert_work_grew(2.0);
}

#[test]
fn settings_that_git_ignores_or_that_lie_above_apply_once_to_both_builds() {
    let project = Project::new();
    project.write(".gitignore", "/target\n/.cargo").write(".cargo/config.toml", FLAG);
    project.write("../.cargo/config.toml", "[env]\nABOVE = '1'");
    // Rustc refuses this option if it is given twice. The cache is under this folder too.
    project.write("../../.cargo/config.toml", "build.rustflags = ['--verbose']");
    project.work(r#"const { assert!(cfg!(doubled)); env!("ABOVE").len() as u32 }"#);
    project.commit().gate("").assert_work_grew(1.0);
}

#[test]
fn a_toolchain_that_rustup_gives_to_the_checkout_builds_the_revision_too() {
    let project = Project::new();
    if project.run("command -v rustup").is_failure() {
        return test_support::skip("rustup", "it is not on PATH");
    }
    // In this rustup's home there is no default, so only the override gives a compiler.
    let gate = format!(
        r#"sysroot=$(rustc --print sysroot); unset RUSTUP_TOOLCHAIN
        export RUSTUP_HOME=$PWD/../../rustup RUSTUP_AUTO_INSTALL=0
        rustup toolchain link mine "$sysroot" >&2; rustup override set mine >&2
        kernelmark compare --rev main {BRIEF} --fail-slower 50%"#
    );
    project.commit().run(&gate).assert_work_grew(1.0);
}

#[test]
fn a_patch_a_siblings_sibling_and_a_removed_sibling_are_all_found() {
    let project = Project::new();
    project.library("../patched", "1", "").library("../gone", "1", "").library(
        "../../far",
        "1",
        "",
    );
    project.library("../near", "far::WORK", "far.path = '../../far'");
    let kept = "[patch.crates-io]\npatched.path = '../patched'\n\
                [dependencies]\npatched = '1'\nnear.path = '../near'\n";
    project.manifest_with(&format!("{kept}gone.path = '../gone'"));
    project.work("patched::WORK * near::WORK * gone::WORK").commit();
    project.manifest_with(kept).work("patched::WORK + near::WORK").gate("").assert_work_grew(2.0);
}

#[test]
fn a_repository_may_be_a_member_of_a_workspace_around_it() {
    let project = Project::new();
    project.write("../Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '3'").commit();
    project.write("Cargo.toml", &crate::project::MANIFEST.replace("1.2.3", "1.2.4"));
    project.work("2").gate("").assert_work_grew(2.0);
    project.sh("grep -q 1.2.4 ../Cargo.lock");
}
