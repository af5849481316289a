//! `docs/conformance.md` must cover every requirement, and name only tests that exist.

use std::fs;
use std::path::Path;

const PAGE: &str = include_str!("../../../docs/conformance.md");

fn sources(directory: &Path) -> String {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    paths.map(|path| read(&path)).collect()
}

#[test]
fn every_must_has_a_test_that_exists_or_is_said_not_to_be_met() {
    let code = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../stack"));
    let tests: Vec<_> = (code.split("#[test]").skip(1))
        .filter_map(|rest| rest.trim_start().strip_prefix("fn ")?.split('(').next())
        .collect();
    let section = PAGE.split("\n## ").find(|section| section.starts_with("TCP")).unwrap();
    let rows: Vec<_> = section.lines().filter(|line| line.starts_with('|')).skip(2).collect();
    assert_eq!(rows.len(), 69);
    for (number, row) in (1..).zip(rows) {
        assert!(row.starts_with(&format!("| {number} |")), "{row}");
        let quoted = row.split('`').skip(1).step_by(2);
        let named: Vec<_> = quoted.filter(|name| !name.contains("::")).collect();
        assert!(!named.is_empty() || row.contains("**Not met"), "{row}");
        for name in named {
            assert!(tests.contains(&name), "MUST-{number}: there is no test `{name}`");
        }
    }
}
