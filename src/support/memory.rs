//! How much memory the process may use, and giving back what it no longer needs.

use std::fs;
use std::path::Path;

/// The limit of the process's control group, as a container has. `None` if there is none.
pub fn container_limit() -> Option<u64> {
    limit_in(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// `memberships` has lines such as `0::/path` for cgroup v2, or `4:memory:/path` for v1. A group is also bound
/// by the limits of those above it. Inside a container, often only the root is visible, and is its own.
fn limit_in(memberships: &str, root: &Path) -> Option<u64> {
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let (folder, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_owned(), "memory.max", group),
            [_, "memory", group] => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            // With no limit, v2 says `max`, and v1 gives a number far beyond any machine.
            let limit = fs::read_to_string(folder.join(group).join(file)).unwrap_or_default();
            limits.extend(limit.trim().parse::<u64>().ok());
        }
    }
    limits.into_iter().min()
}

/// glibc gives freed memory back only from the top of a heap, so one live allocation there keeps all of a burst's.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "there is no safe binding")]
pub fn return_free_memory() {
    // SAFETY: malloc_trim takes no pointer, and is documented as thread-safe.
    unsafe { libc::malloc_trim(0) };
}

/// Other allocators do this by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn return_free_memory() {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_of_a_group_and_those_above_it_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("pod/memory.max", "500\n"), ("pod/app/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "700\n")]
        {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        assert_eq!(limit_in("0::/pod/app\n", root.path()), Some(500));
        assert_eq!(limit_in("3:cpu:/pod\n4:memory:/not/visible\n", root.path()), Some(700));
        assert_eq!(limit_in("0::/\n", root.path()), None);
    }
}
