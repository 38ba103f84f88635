//! The revision gets its own commit of each submodule.

use crate::project::{BRIEF, Project};

/// The bench takes its work from a submodule at `one`, whose origin is `../library`.
fn with_submodule() -> Project {
    let project = Project::new();
    project.write("../library/work.rs", "1");
    project.sh("cd ../library; git init -qb main; git add -A; git commit -qm one");
    project.sh(r#"git submodule -q add "file://$PWD/../library" one"#);
    project.work(r#"include!("../one/work.rs")"#).commit();
    project
}

fn double_the_librarys_work(project: &Project) {
    project.sh("cd ../library; echo 2 >work.rs; git commit -qam two; git -C ../app/one pull -q");
}

#[test]
fn one_that_has_moved_is_put_at_its_old_path() {
    let project = with_submodule();
    double_the_librarys_work(&project);
    project.sh("git mv one two").work(r#"include!("../two/work.rs")"#);
    project.gate("").assert_work_grew(2.0);
}

#[test]
fn one_that_has_been_removed_is_still_found() {
    let project = with_submodule();
    project.sh("git rm -q one").work("2").gate("").assert_work_grew(2.0);
}

#[test]
fn a_commit_that_a_shallow_clone_lacks_is_fetched_without_changing_the_clone() {
    let project = with_submodule();
    double_the_librarys_work(&project);
    project.sh("git switch -qc next; git commit -qam bump; git clone -q . ../clone");
    project.sh("cd ../clone; git submodule -q update --init --depth 1; mv ../library ../away");
    let gate =
        format!("cd ../clone; kernelmark compare --rev origin/main {BRIEF} --fail-slower 50%");
    project.run(&gate).assert_exits(2, "the submodule one: it lacks the commit");
    project.sh("mv ../away ../library").run(&gate).assert_work_grew(2.0);
    project.sh("! git -C ../clone/one cat-file -e $(git rev-parse main:one)");
}
